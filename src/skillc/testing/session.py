"""Remembers the project of the running pytest session, for the plug-in and the helpers."""

from pathlib import Path

project_roots: list[Path] = []
"""This is a stack, since pytest sessions can be nested."""


def project_root() -> Path | None:
    """Returns the project's root, even after a test has changed the current folder."""
    return project_roots[-1] if project_roots else None
