"""Remembers which skills are up to date.

An entry holds the hash of every file that went in or came out, so any edit, also of a generated
file, is a cache miss. Nothing is ever restored from it.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from skillc.compiler.codegen.writer import SHARED_FILES
from skillc.core import builtin
from skillc.core.diagnostics import Diagnostic, Location
from skillc.core.project import Project

Snapshot = dict[str, str | None]

_SHARED = "_shared"


class Cache:
    def __init__(self, project: Project) -> None:
        self._project = project
        templates = _hashes([*_files_in(project.templates), *_files_in(builtin.TEMPLATES)])
        self._setting = _digest(repr((project, templates, _tool_state())).encode())

    def recall(self, skill_id: str) -> list[Diagnostic] | None:
        """The skill's findings, if generating it again would change nothing."""
        try:
            entry = json.loads(self._entry(skill_id).read_bytes())
            if entry["setting"] != self._setting or entry["files"] != self._state(
                skill_id, entry["files"]
            ):
                return None
            return [
                Diagnostic(
                    **record | {"location": record["location"] and Location(**record["location"])}
                )
                for record in entry["diagnostics"]
            ]
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def snapshot(self, skill_id: str) -> Snapshot:
        """Hashes the files. Call it before loading them, so that a concurrent edit is noticed."""
        known: Iterable[str] = ()
        with suppress(OSError, ValueError, LookupError, TypeError):
            known = list(json.loads(self._entry(skill_id).read_bytes())["files"])
        return self._state(skill_id, known)

    def remember(
        self,
        skill_id: str,
        before: Snapshot,
        read: Iterable[Path],
        written: Mapping[Path, bytes | None],
        diagnostics: Iterable[Diagnostic] = (),
    ) -> None:
        files = _hashes(map(str, read)) | before
        files |= {str(path): None if new is None else _digest(new) for path, new in written.items()}
        entry = {
            "setting": self._setting,
            "files": {name: digest for name, digest in files.items() if digest},
            "diagnostics": list(map(asdict, diagnostics)),
        }
        with suppress(OSError):  # A project without a cache is only slower.
            self._entry(skill_id).parent.mkdir(parents=True, exist_ok=True)
            self._entry(skill_id).write_text(json.dumps(entry))

    def has_shared_files(self) -> bool:
        return self.recall(_SHARED) is not None

    def remember_shared_files(self) -> None:
        self.remember(_SHARED, {}, (self._project.generated / name for name in SHARED_FILES), {})

    def _entry(self, skill_id: str) -> Path:
        return self._project.state / "cache" / f"{skill_id}.json"

    def _state(self, skill_id: str, known: Iterable[str]) -> Snapshot:
        project = self._project
        homes = (project.specs, project.handlers, project.generated)
        folders = (*(home / skill_id for home in homes), *project.shared.values())
        return _hashes({*known, *(name for folder in folders for name in _files_in(folder))})


def _files_in(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        yield from (f"{parent}{os.sep}{name}" for name in sorted(names))


def _hashes(names: Iterable[str]) -> Snapshot:
    found: Snapshot = {}
    for name in names:
        try:
            with open(name, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much again
                found[name] = _digest(file.read())
        except OSError:  # A folder of migrations changes when a file is added.
            listing = "\n".join(_files_in(Path(name)))
            found[name] = _digest(os.fsencode(listing)) if listing else None
    return found


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _tool_state() -> list[object]:
    """The versions of Python and all packages, and the modification times of skillc's files."""
    state: list[object] = [sys.version]
    for entry in sys.path:
        with suppress(OSError):
            state += sorted(item.name for item in os.scandir(entry) if item.name.endswith("-info"))
    own = _files_in(builtin.PACKAGE)
    return state + [os.stat(name).st_mtime_ns for name in own]  # noqa: PTH116
