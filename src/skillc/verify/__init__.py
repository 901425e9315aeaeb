"""Checks of a project: changes, scanners, fuzzing, and the gate that runs them all."""
