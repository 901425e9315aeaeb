"""A project's specs as they were at a base, copied to a temporary folder and loaded from there."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from skillc.diagnostics import DiagnosticError
from skillc.diff.git import Base
from skillc.errors import SkillcError
from skillc.project import SPEC_NAMES, Project
from skillc.spec.files import Files, Unresolved
from skillc.spec.load import load_spec
from skillc.spec.model import Spec

_SETTINGS = PurePosixPath("pyproject.toml")
_ANY_VERSION = re.compile(rb"""\bversion["']?\s*:\s*(\d{1,9})\s*(?:[,}#]|$)""", re.MULTILINE)


class BaseSpecs:
    def __init__(self, current: Project, base: Base, root: Path) -> None:
        self._current, self._base, self._root = current, base, root
        self._waiting = {
            entry.path.relative_to(base.prefix): entry
            for entry in base.entries()
            if base.prefix in entry.path.parents
        }
        self.project = self._layout()
        specs = PurePosixPath(self.project.relative(self.project.specs))
        needed = [p for p in self._waiting if p.is_relative_to(specs) or p in specs.parents]
        has_links = any(self._waiting[path].is_link for path in needed)
        self._copy(list(self._waiting) if has_links else needed)

    def load(self, skill_id: str) -> Spec:
        """Raises Findings."""
        try:
            return load_spec(self.project, skill_id)
        except DiagnosticError:
            if not self._waiting:
                raise
        # A spec may refer to any file in the project, but few do and the project may be large.
        self._copy(list(self._waiting))
        return load_spec(self.project, skill_id)

    def has_same_files(self, spec: Spec) -> bool:
        """Whether a spec from the working tree was read from what the base holds too."""
        if self._current.relative(self._current.specs) != self.project.relative(self.project.specs):
            return False
        copies = ((path, self._root / self._current.relative(path)) for path in spec.files)
        return all(
            copy.is_file() and copy.read_bytes() == path.read_bytes() for path, copy in copies
        )

    def main_file(self, skill_id: str) -> Path:
        paths = (self.project.specs / skill_id / name for name in SPEC_NAMES)
        return next(path for path in paths if os.path.lexists(path))

    def stated_version(self, skill_id: str) -> int:
        """Of a spec that does not load. Where it does not even parse, the highest in its text."""
        main = self.main_file(skill_id)
        with suppress(Unresolved, AttributeError, TypeError, ValueError):
            return int(Files(self.project).read(main).value.get("x-skill", {}).get("version", 1))
        is_inside = main.is_file() and main.resolve().is_relative_to(self._root)
        stated = _ANY_VERSION.findall(main.read_bytes()) if is_inside else []
        return max(map(int, stated), default=1)

    def _layout(self) -> Project:
        """Takes only the specs folder from the old settings, which may no longer be valid."""
        specs = self._current.relative(self._current.specs)
        if _SETTINGS in self._waiting:
            (text,) = self._base.read([self._waiting[_SETTINGS]])
            with suppress(ValueError, LookupError, TypeError, AttributeError, SkillcError):
                table = tomllib.loads(text.decode("utf-8-sig"))["tool"]["skillc"]
                return self._with_specs(table.get("specs", "specs"))
        return self._with_specs(specs)

    def _with_specs(self, folder: str) -> Project:
        project = Project.from_table(self._root, {"specs": folder})
        return replace(project, limits=self._current.limits, strict=self._current.strict)

    def _copy(self, paths: list[PurePosixPath]) -> None:
        entries = [self._waiting.pop(path) for path in paths]
        targets = [self._root / path for path in paths]
        # Folders first and nothing overwritten, so that no write can follow a link.
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        for target, entry, content in zip(targets, entries, self._base.read(entries), strict=True):
            with suppress(FileExistsError):  # Names that differ only in case, on some systems.
                if entry.is_link:
                    target.symlink_to(os.fsdecode(content))
                else:
                    with target.open("xb") as file:
                        file.write(content)


@contextmanager
def base_specs(current: Project, base: Base) -> Iterator[BaseSpecs]:
    with TemporaryDirectory(prefix="skillc-base-") as folder:
        yield BaseSpecs(current, base, Path(folder).resolve())
