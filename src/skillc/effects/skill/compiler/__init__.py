"""Loads, checks, generates and reviews calls of other skills."""
