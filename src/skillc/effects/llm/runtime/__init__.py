"""Checks, records and performs calls of a model."""
