"""The `neuroserve` command."""
