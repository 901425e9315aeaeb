"""Reads the commands that define a schema. sqlglot leaves too many of them unparsed."""
