"""Fill gaps in tables, time series and scans. One method a module: arrays in, estimates out."""
