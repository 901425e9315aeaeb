"""Compares files with what they should hold, and changes them all or none."""

import difflib
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_LONGEST_LINE_SHOWN = 200


@dataclass(frozen=True)
class Change:
    """None stands for no file."""

    path: Path
    old: bytes | None
    new: bytes | None

    def diff(self, name: str) -> str:
        old, new = (
            (each or b"").decode(errors="replace").split("\n") for each in (self.old, self.new)
        )
        lines = difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm="")
        return "\n".join(
            line if len(line) <= _LONGEST_LINE_SHOWN else line[:_LONGEST_LINE_SHOWN] + "..."
            for line in lines
        )


def changes_for(wanted: Mapping[Path, bytes | None]) -> list[Change]:
    changes = (Change(path, _content(path), new) for path, new in wanted.items())
    return [change for change in changes if not _is_same(change.old, change.new)]


def apply(changes: Sequence[Change]) -> None:
    """On an OSError every file is as it was."""
    staged: dict[Path, Path] = {}
    done: list[Change] = []
    try:
        for change in changes:
            if change.new is not None:
                staged[change.path] = _stage(change.path, change.new)
        for change in changes:
            if _content(change.path) != change.old:
                raise OSError(0, "changed while skillc ran; try again", str(change.path))
            _put(change.path, staged.pop(change.path, None))
            done.append(change)
    except BaseException:
        for change in reversed(done):
            with suppress(OSError):
                _put(change.path, None if change.old is None else _stage(change.path, change.old))
        raise
    finally:
        for leftover in staged.values():
            leftover.unlink(missing_ok=True)
    for folder in {change.path.parent for change in changes if change.new is None}:
        if all(path.name == "__pycache__" for path in folder.iterdir()):
            shutil.rmtree(folder)


def _is_same(old: bytes | None, new: bytes | None) -> bool:
    """A checkout may have turned the line ends into CRLF."""
    return old == new or (old is not None and old.replace(b"\r\n", b"\n") == new)


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _stage(path: Path, content: bytes) -> Path:
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        staged.write_bytes(content)
        if target.exists():
            shutil.copymode(target, staged)
    except OSError:
        staged.unlink(missing_ok=True)
        raise
    return staged


def _put(path: Path, staged: Path | None) -> None:
    if staged is None:
        path.unlink()
    else:
        staged.replace(path.resolve())
