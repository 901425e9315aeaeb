"""Loads, checks, generates and reviews calls of a model."""
