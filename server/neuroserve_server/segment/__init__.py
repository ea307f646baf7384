"""Where the tumor is."""
