"""Reads a database schema into a catalog, and types queries against it, without a database."""
