"""What a case shows: its label, grade, and sequences."""
