"""Reads a skill's spec files and produces its published contract."""
