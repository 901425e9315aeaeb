"""Calls and replies as plain values: their validation, and their serialization in HTTP."""
