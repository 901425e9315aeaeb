"""Releasing a skill into the registry, and the review before its approval."""
