"""The slice network and its training."""
