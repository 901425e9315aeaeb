"""Which files are scanned, and the copies of them that scanners see."""

import ast
import codecs
import importlib.util
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from skillc.project import Project

_COMPILED = (".pyc", ".pyo", ".pyd", ".so", ".dylib", ".dll", ".whl", ".egg", ".zip")
_CACHES = (".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis")
_WIDE_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# gitleaks has rules that go by these endings, and skips files with some others.
_KEPT_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".tf", ".hcl", ".p12", ".pfx")


@dataclass(frozen=True, eq=False)
class Source:
    path: str
    """As diagnostics show it."""
    skill: str = ""
    text: str = field(default="", repr=False)
    is_code: bool = False
    fault: str = ""
    """Why the file cannot be scanned in full."""
    fault_line: int = 1

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


def collect(
    project: Project,
    ids: Sequence[str],
    spec_files: Callable[[str], Iterable[Path]],
    max_bytes: int,
) -> list[Source]:
    """Each skill's handler package and spec; with every skill, also what lies between them."""
    found: dict[Path, str] = {}
    for skill in ids:
        folders = (project.handlers / skill, project.specs / skill)
        paths = [path for folder in folders for path in _walk(folder, project.root)]
        for path in (*paths, *spec_files(skill)):
            found.setdefault(path, skill)
    shared = [project.templates]
    if set(ids) == set(project.skill_ids()):
        shared += [project.handlers, project.specs]
    for folder in shared:
        for path in _walk(folder, project.root):
            found.setdefault(path, "")
    return [_read(project, path, skill, max_bytes) for path, skill in sorted(found.items())]


def decode(name: str, content: bytes) -> str:
    """The text as Python or an editor would read it. Binary files keep their readable parts."""
    if name.endswith(".py"):
        try:
            return importlib.util.decode_source(content)
        except (SyntaxError, ValueError, LookupError):
            pass
    marked = (wide for mark, wide in _WIDE_ENCODINGS.items() if content.startswith(mark))
    text = content.decode(next(marked, "utf-8-sig"), errors="replace")
    return re.sub(r"\r\n?", "\n", text).replace("\0", "")


def copy_out(sources: Iterable[Source], folder: Path) -> dict[str, Source]:
    """Writes the sources as UTF-8 under numbers, and returns them by those names.

    Scanners skip files for their name, folder or encoding, and obey ignore files beside them.
    """
    folder.mkdir()
    copies = {}
    for number, source in enumerate(sources):
        suffix = PurePosixPath(source.path).suffix
        name = f"{number}{suffix if suffix in _KEPT_SUFFIXES else '.txt'}"
        head = [_without_encoding(line) for line in source.lines[:2]]
        (folder / name).write_bytes("\n".join(head + source.lines[2:]).encode(errors="replace"))
        copies[name] = source
    return copies


def _without_encoding(line: str) -> str:
    """A copy must not be decoded a second time."""
    return line.replace("coding", "------") if line.lstrip().startswith("#") else line


def _walk(path: Path, root: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follows links while they stay inside the project."""
    real = _real(path)
    if not (path.is_dir() and real.is_relative_to(root)):
        if path.exists() or path.is_symlink():
            yield path
    elif real not in above:
        for child in path.iterdir():
            is_bytecode = path.name == "__pycache__" and child.suffix == ".pyc"
            if not is_bytecode and child.name not in _CACHES:
                yield from _walk(child, root, above | {real})


def _real(path: Path) -> Path:
    try:
        return path.resolve()
    except RuntimeError:  # a loop of links
        return path


def _read(project: Project, path: Path, skill: str, max_bytes: int) -> Source:
    name = project.relative(path)
    if not _real(path).is_relative_to(project.root):
        return Source(name, skill, fault="it is a link that leads out of the project")
    if not path.is_file():
        return Source(name, skill, fault="it is not a file, or is a link to nothing")
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        return Source(name, skill, fault=f"it cannot be read ({error.strerror})")
    if len(content) > max_bytes:
        fault = f"it is larger than {max_bytes} bytes (max_file_bytes in [tool.skillc.scan])"
        return Source(name, skill, fault=fault)
    text = decode(name, content)
    if not path.is_relative_to(project.handlers):
        return Source(name, skill, text)
    if path.suffix.lower() in _COMPILED:
        return Source(name, skill, text, fault="it may hold compiled or packed code")
    if path.suffix != ".py":
        return Source(name, skill, text)
    if line := _unparsable_line(content):
        return Source(name, skill, text, fault="it is not valid Python", fault_line=line)
    return Source(name, skill, text, is_code=True)


def _unparsable_line(content: bytes) -> int | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # they would quote the line
            ast.parse(content)
    except SyntaxError as error:
        return error.lineno or 1
    except (ValueError, RecursionError, MemoryError):
        return 1
    return None
