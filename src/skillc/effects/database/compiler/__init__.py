"""Loads, checks, generates and reviews queries."""
