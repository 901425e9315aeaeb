"""Decides whether a skill is fit to ship: `check`, `fuzz`, `scan`, `drift` and `release`."""
