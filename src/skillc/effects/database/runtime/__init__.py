"""Checks, records and performs queries."""
