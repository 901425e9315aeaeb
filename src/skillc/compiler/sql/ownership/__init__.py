"""Proves that a statement reads and changes only the caller's rows of the tables with an owner."""
