"""The files of one spec: each read once, from inside the project only, and within its limits."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skillc.diagnostics import Diagnostic, Severity
from skillc.jsonvalue import Json, split_pointer
from skillc.project import Project
from skillc.spec.events import Unreadable, decode, past_limit
from skillc.spec.source import Source

MAX_ERRORS = 1000


class Unresolved(Exception):
    """A reference leads nowhere. Without a message, the cause has been reported already."""

    def __init__(self, message: str = "", hint: str = "") -> None:
        self.message, self.hint = message, hint


@dataclass(frozen=True)
class Origin:
    """A place in a source."""

    source: Source
    steps: tuple[str, ...] = ()

    def below(self, *steps: str | int) -> "Origin":
        return Origin(self.source, (*self.steps, *map(str, steps)))

    @property
    def value(self) -> Json:
        return self.source.find(self.steps)[1]

    def diagnostic(
        self, rule: str, message: str, hint: str, severity: Severity = "error"
    ) -> Diagnostic:
        position, _ = self.source.find(self.steps)
        return self.source.diagnostic(rule, message, position, hint, severity)


class Origins(dict[str, Origin]):
    """Where parts of a bundled document came from. What lies below a part came with it."""

    def of(self, pointer: str) -> Origin:
        known = pointer
        while known not in self:
            known = known.rpartition("/")[0]
        return self[known].below(*split_pointer(pointer[len(known) :]))


class Files:
    def __init__(self, project: Project, root: Path | None = None) -> None:
        """`root` confines the files to another folder than the project's."""
        self.project, self.limits = project, project.limits
        self._root = root or project.root
        self.links: dict[Origin, tuple[str, Path]] = {}
        """Each place that names a file: the name as it is written, and the file."""
        self.errors: list[Diagnostic] = []
        """Of everything that has been done with these files."""
        self.sources: dict[Path, Source] = {}
        self._unreadable: set[Path] = set()
        self._bytes_left = self.limits.spec_bytes

    def report(self, origin: Origin, rule: str, message: str, hint: str) -> None:
        """Raises Unresolved once there are too many faults to go on."""
        if len(self.errors) >= MAX_ERRORS:
            raise Unresolved(f"checking stopped after {MAX_ERRORS:,} faults", "mend these first")
        if message:
            self.errors.append(origin.diagnostic(rule, message, hint))

    def read(self, path: Path, *, parse: bool = True) -> Source:
        """Raises Unresolved."""
        path = Path(os.path.normpath(path))
        if path in self._unreadable:
            raise Unresolved
        if path not in self.sources:
            data = self._bytes(path)
            source = Source(path, self.project.relative(path), "")
            try:
                if len(data) > self._bytes_left:
                    message = f"the spec's files hold more than {self.limits.spec_bytes:,} bytes"
                    raise past_limit(message, (1, 1), "spec_bytes")
                self._bytes_left -= len(data)
                source.value = source.text = decode(data)
                if parse:
                    source.value = None
                    self.errors += source.parse(self.limits)
            except Unreadable as error:
                self._unreadable.add(path)
                self.errors.append(
                    source.diagnostic(error.rule, error.message, error.position, error.hint)
                )
                raise Unresolved from None
            self.sources[path] = source
        return self.sources[path]

    def _bytes(self, path: Path) -> bytes:
        try:
            real, real_root = Path(os.path.realpath(path)), self._root.resolve()
            if not (path.is_relative_to(self._root) and real.is_relative_to(real_root)):
                place = "the project" if self._root == self.project.root else self._root
                hint = "copy the file into the spec's folder"
                raise Unresolved(f"the reference leads out of {place}", hint)
            name = self.project.relative(path)
            # A spec is published, so it must not be able to take in .env or .skillc/.
            if any(part.startswith(".") for part in real.relative_to(real_root).parts):
                raise Unresolved(f"{name} is hidden", "use a name that does not start with a dot")
            if not real.is_file():
                hint = "a path is relative to the file that it is written in"
                raise Unresolved(f"there is no file {name}", hint)
            with real.open("rb") as file:
                return file.read(min(self._bytes_left, real.stat().st_size) + 1)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise Unresolved(f"cannot read {path.name!r}: {reason}", "check the name") from None


class Finding(NamedTuple):
    pointer: str
    """Into the bundled or the published document."""
    message: str
    hint: str = ""
    """A lint rule's own hint stands in where this is empty."""
