"""Fill gaps in 3D and 4D scans. Each estimator learns from the scan in hand, and from no other."""
