"""Volumes, their geometry, and what is measured on them."""
