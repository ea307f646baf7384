"""The commands of `neuroserve-train`."""
