"""Checks, records and performs calls of other skills."""
