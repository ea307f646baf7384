"""The published classifiers, trained and measured on one split."""
