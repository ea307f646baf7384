"""Tables in and out: `read_table` gives text cells, and `read_columns` what they mean."""
