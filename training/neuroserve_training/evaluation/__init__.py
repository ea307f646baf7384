"""Score a bundle through the RPCs."""
