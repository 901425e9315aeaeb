"""Calls and replies as plain values: their checks, and their spelling in HTTP."""
