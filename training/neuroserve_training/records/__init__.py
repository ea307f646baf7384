"""Models of patient records: the SMF2NC pipeline."""
