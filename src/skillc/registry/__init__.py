"""Versions, bundles, keys and the log, on SQLite and PostgreSQL."""
