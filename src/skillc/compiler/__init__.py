"""Turns specs into files: loads, lints, compares, generates code and exports tools."""
