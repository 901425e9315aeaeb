"""Compares files with what they should hold, and changes them all or none."""

import difflib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_MAX_SHOWN_WIDTH = 200
_TEMPORARY = re.compile(r"\..+\.(py|sql|json|toml)\.[0-9]+\.tmp")


class ConflictError(OSError):
    """Another process changed the file after skillc had read it."""

    def __init__(self, path: Path) -> None:
        super().__init__(0, "it changed while skillc ran; try again", str(path))


@dataclass(frozen=True)
class FileUpdate:
    """None stands for no file."""

    path: Path
    old: bytes | None
    new: bytes | None
    addition: Callable[[bytes], bytes] | None = None
    """For a user's file: what to append, given its content at that moment.

    Replacing the file instead would lose whatever an editor saves between the read and the write.
    """

    def diff(self, name: str) -> str:
        old, new = (
            (content or b"").decode(errors="replace").split("\n")
            for content in (self.old, self.new)
        )
        lines = difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm="")
        return "\n".join(
            line if len(line) <= _MAX_SHOWN_WIDTH else line[:_MAX_SHOWN_WIDTH] + "..."
            for line in lines
        )


def changes_for(wanted: Mapping[Path, bytes | None]) -> list[FileUpdate]:
    changes = (FileUpdate(path, _content(path), new) for path, new in wanted.items())
    return [change for change in changes if not _is_same(change.old, change.new)]


def remove_temporary_files(folders: Iterable[Path]) -> None:
    """Removes what a killed run left. A concurrent run gets a ConflictError and starts over."""
    for folder in folders:
        for path in folder.glob(".*.tmp"):
            if _TEMPORARY.fullmatch(path.name):
                path.unlink(missing_ok=True)


def apply(changes: Sequence[FileUpdate]) -> None:
    """On an OSError every file is as it was. An addition cannot be undone, so it must be last."""
    staged: dict[Path, Path] = {}
    done: list[FileUpdate] = []
    try:
        for change in changes:
            if change.new is not None and change.addition is None:
                staged[change.path] = _stage(change.path, change.new)
        for change in changes:
            if change.addition:
                _append(change, change.addition)
            elif _content(change.path) != change.old:
                raise ConflictError(change.path)
            else:
                _put(change.path, staged.get(change.path))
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


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Makes errors name `path`: a full disk names no file, and others name the temporary one."""
    try:
        yield
    except FileNotFoundError:
        raise ConflictError(path) from None
    except OSError as error:
        error.filename = str(path)
        raise


def _append(change: FileUpdate, addition: Callable[[bytes], bytes]) -> None:
    path = change.path
    with _writing(path):
        if change.old is None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        before = path.read_bytes()
        added = addition(before)
        try:
            with path.open("ab") as file:
                file.write(added)
        except OSError:
            # A full disk can leave part of the text behind.
            after = path.read_bytes()
            if after != before and after.startswith(before) and (before + added).startswith(after):
                os.truncate(path, len(before))
            raise


def _stage(path: Path, content: bytes) -> Path:
    target = path.resolve()
    staged = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    with _writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.write_bytes(content)
            if target.exists():
                shutil.copymode(target, staged)
        except OSError:
            staged.unlink(missing_ok=True)
            raise
    return staged


def _put(path: Path, staged: Path | None) -> None:
    with _writing(path):
        if staged is None:
            path.unlink()
        else:
            staged.replace(path.resolve())


HANDLERS = "handlers.py"
NAMES = "names.json"
SHARED_FILES = ("registry.sql", "__init__.py", ".ruff.toml")

_MARK = "Generated by skillc. Do not edit: change the spec and run `skillc generate`."
_UNMARKABLE = ("openapi.json", NAMES)


def header(comment: str) -> str:
    return f"{comment} {_MARK}\n"


def is_marked(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.readline(200)


def own_files(folder: Path) -> list[Path]:
    """What skillc wrote into a skill's folder, at any time."""
    marked = [path for path in sorted(folder.glob("*")) if is_marked(path)]
    # A marked copy that someone keeps under another name is theirs.
    marked = [path for path in marked if path.suffix in (".py", ".sql")]
    json_files = [folder / name for name in _UNMARKABLE if (folder / name).is_file()]
    return marked + json_files if marked else []


def read_names(folder: Path) -> dict[str, str]:
    """The class names of the last generation, which a schema added later must not take."""
    try:
        classes = json.loads((folder / NAMES).read_bytes())["classes"]
        return {key: name for key, name in classes.items() if isinstance(name, str)}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
