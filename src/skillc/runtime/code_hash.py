"""Computes the code_hash of a skill that runs outside the gateway."""

import sys
from importlib.util import find_spec
from pathlib import Path

from skillc.core.formats.code_hash import SOURCES, file_digests, hash_digests
from skillc.core.jsonvalue import loads
from skillc.core.packages import imported_files, package_files

_SOURCES_DEPTH = 500


def installed_code_hash(generated: Path, skill_id: str) -> str | None:
    """Hashes the generated record of the spec together with the packages that Python imports.

    Returns None if the record or the sources of the package `skills.<id>` are not installed.
    """
    handlers = _installed_files(f"skills.{skill_id}")
    if not handlers or not (generated / SOURCES).is_file():
        return None
    sources = loads((generated / SOURCES).read_bytes(), depth=_SOURCES_DEPTH)
    shared = imported_files(handlers, sources["shared"], _installed_files)
    return hash_digests(
        sources["spec"], sources["templates"], file_digests(handlers), file_digests(shared)
    )


def _installed_files(package: str) -> dict[str, bytes]:
    if module := sys.modules.get(package):
        folders = getattr(module, "__path__", None)
    else:
        try:
            spec = find_spec(package)
        except ImportError:
            return {}
        folders = spec.submodule_search_locations if spec else None
    return package_files(Path(next(iter(folders)))) if folders else {}
