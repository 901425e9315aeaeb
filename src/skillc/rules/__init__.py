"""Lint and breaking-change rules, as records."""
