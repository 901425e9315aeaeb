"""Compares skillc with similar tools, as ratios within one run. See docs/measurements.md."""
