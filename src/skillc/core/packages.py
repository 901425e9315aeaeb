"""Reads the Python packages that a skill's code_hash covers."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from skillc.core.errors import RefusedError
from skillc.core.imports import imported_packages

_LEFT_BY_TOOLS = (".pyc", ".pyo", ".orig", ".rej", ".swp", "~", "Thumbs.db", "desktop.ini")


def package_files(
    folder: Path, check: Callable[[Path], object] = id, shown: Callable[[Path], str] = str
) -> dict[str, bytes]:
    """Returns the files by their path below `folder`, without hidden files and caches.

    `check` may refuse a path before it is read. `shown` names a path in an error.
    """
    found: dict[str, bytes] = {}
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        paths = [Path(parent, n) for n in names if n[0] != "." and not n.endswith(_LEFT_BY_TOOLS)]
        for path in [Path(parent), *paths]:
            check(path)
        if os.path.realpath(parent) in seen:
            raise RefusedError(f"{shown(Path(parent))} links to its own package: remove it")
        seen.add(os.path.realpath(parent))
        found |= {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}
    return dict(sorted(found.items()))


def imported_files(
    files: Mapping[str, bytes], packages: Collection[str], read: Callable[[str], dict[str, bytes]]
) -> dict[str, bytes]:
    """Reads those `packages` that the files import, directly or not, as `<package>/<path>`."""
    found: dict[str, bytes] = {}
    unused, pending = set(packages), [files]
    while unused and pending:
        for package in imported_packages(pending.pop()) & unused:
            unused.remove(package)
            pending.append(contents := read(package))
            found |= {f"{package}/{name}": data for name, data in contents.items()}
    return dict(sorted(found.items()))
