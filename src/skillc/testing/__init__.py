"""Helpers for the tests of a skillc project."""
