"""Copies an existing OpenAPI document and its files into a project, with their layout kept."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from skillc.compiler.spec.files import Files, allowed_root
from skillc.compiler.spec.load import load_file
from skillc.compiler.spec.source import SpecFile
from skillc.core.contract.kinds import KINDS
from skillc.core.project import SPEC_NAMES, Project

_SHARED_FOLDER = "shared"
"""Files from outside the adopted document's own folder are copied to this one."""
_PLAIN_PATHS = [("x-skill", kind.key) for kind in KINDS.values()]


class _TextEdit(NamedTuple):
    start: int
    end: int
    text: str


class _SpecEditor:
    """Makes small changes to a spec's text, and keeps its comments and layout."""

    def __init__(self, source: SpecFile) -> None:
        self._source, self._text = source, source.text
        self._line_starts = [0, *accumulate(len(line) + 1 for line in source.text.split("\n"))]
        self._edits: set[_TextEdit] = set()

    def replace(self, steps: Iterable[str], pattern: str, new: str) -> None:
        """Replaces the first match in the value that the steps lead to."""
        colon = self._text.find(":", self._offset(steps))
        if match := re.compile(pattern).search(self._text, colon):
            self._edits.add(_TextEdit(*match.span(), new))

    def insert(self, steps: tuple[str, ...], block: str, flow: str, after: str = "") -> None:
        """Adds a member, given in block and flow style, at a map's start or `after` a scalar."""
        _, members = self._source.find(steps)
        own = self._offset(steps)
        if not members:
            opening = self._text.find("{", own) + 1
            self._edits.add(_TextEdit(opening, opening, flow))
            return
        offsets = {key: self._offset((*steps, key)) for key in members}
        # Members from a merge key have the position of their anchor, so they are left out.
        first = min((offset for offset in offsets.values() if offset >= own), default=own)
        line_start = self._line_starts[bisect_right(self._line_starts, first) - 1]
        indent = self._text[line_start:first]
        if "{" in re.sub(r"#.*", "", self._text[own:first]):
            self._edits.add(
                _TextEdit(first, first, flow + (", " if indent.strip() else f",\n{indent}"))
            )
            return
        if after and (line_end := self._text.find("\n", offsets[after])) >= 0:
            line_start = line_end + 1
        lines = "".join(f"{indent}{line}\n" for line in block.splitlines())
        self._edits.add(_TextEdit(line_start, line_start, lines))

    def result(self) -> str:
        pieces, done = [], 0
        for start, end, text in sorted(self._edits):
            pieces += [self._text[done:start], text]
            done = end
        return "".join(pieces) + self._text[done:]

    def _offset(self, steps: Iterable[str]) -> int:
        (line, column), _ = self._source.find(steps)
        return self._line_starts[line - 1] + column - 1


def adopted_files(project: Project, skill_id: str, main: Path) -> dict[Path, bytes]:
    """Returns the files of a skill made from an existing document and all that it refers to.

    Raises DiagnosticError, with positions in the original files.
    """
    files = Files(project, allowed_root(main))
    load_file(files, main, skill_id, strict=False)
    destination = project.specs / skill_id / f"openapi{suffix(main)}"
    editors = relocated(files, destination)
    _mark_not_strict(files.sources[main], editors[destination])
    return {path: editor.result().encode() for path, editor in editors.items()}


def suffix(document: Path) -> str:
    return ".json" if document.suffix.lower() == ".json" else ".yaml"


def relocated(files: Files, main_destination: Path) -> dict[Path, _SpecEditor]:
    """Each file by its new path, with its references to the others corrected."""
    destinations = _destinations(main_destination, list(files.sources))
    editors = {path: _SpecEditor(source) for path, source in files.sources.items()}
    for origin, (written, target) in files.links.items():
        path = origin.source.path
        old, new = (
            _relative_path(path, target),
            _relative_path(destinations[path], destinations.get(target, target)),
        )
        if new != old or os.path.normpath(written) != old:
            is_uri = origin.steps[:2] not in _PLAIN_PATHS or origin.steps[-1] == "$ref"
            pattern = re.escape(written).replace("/", r"\\?/")
            editors[path].replace(origin.steps, pattern, quote(new) if is_uri else new)
    return {destinations[path]: editor for path, editor in editors.items()}


def _destinations(main_destination: Path, paths: list[Path]) -> dict[Path, Path]:
    main, *others = paths
    folder, destinations = main_destination.parent, {main: main_destination}
    common = Path(os.path.commonpath([path.parent for path in paths]))
    taken = {main_destination, *(folder / name for name in SPEC_NAMES)}
    for path in sorted(others, key=lambda path: not path.is_relative_to(main.parent)):
        if path.is_relative_to(main.parent):
            destination = folder / path.relative_to(main.parent)
        else:
            destination = folder / _SHARED_FOLDER / path.relative_to(common)
        while destination in taken:
            destination = destination.with_stem(f"{destination.stem}_")
        taken.add(destination)
        destinations[path] = destination
    return destinations


def _relative_path(source: Path, target: Path) -> str:
    return Path(os.path.relpath(target, source.parent)).as_posix()


def _mark_not_strict(source: SpecFile, editor: _SpecEditor) -> None:
    skill = source.value.get("x-skill")
    if skill is None:
        block, flow = "x-skill:\n  strict: false", '"x-skill": {"strict": false}'
        editor.insert((), block, flow, after="openapi" if "openapi" in source.value else "swagger")
    elif "strict" not in skill:
        editor.insert(("x-skill",), "strict: false", '"strict": false')
    elif skill["strict"]:
        editor.replace(("x-skill", "strict"), r"true|True|TRUE|\*[\w-]+", "false")
