"""Collects the files to scan, copies them for the scanners, and describes a finding in one."""

import ast
import importlib.util
import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from skillc.compiler.spec.code_hash import shared_folders
from skillc.core.diagnostics import Diagnostic, Location, Severity
from skillc.core.project import Project

_COMPILED = (".pyc", ".pyo", ".pyd", ".so", ".dylib", ".dll", ".whl", ".egg", ".zip")
_CACHES = (".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis")
# gitleaks has rules that depend on these suffixes, and skips files with some others.
_KEPT_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".tf", ".hcl", ".p12", ".pfx")


@dataclass(frozen=True, eq=False)
class ScannedFile:
    path: str
    """The path as diagnostics show it."""
    skill: str = ""
    text: str = field(default="", repr=False)
    is_code: bool = False
    error: str = ""
    """Why the file cannot be scanned in full."""
    error_line: int = 1

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


def collect(
    project: Project,
    ids: Sequence[str],
    spec_files: Callable[[str], Iterable[Path]],
    max_bytes: int,
) -> list[ScannedFile]:
    """Reads each skill's handlers and spec, and the shared files too if all are selected."""
    found: dict[Path, str] = {}
    for skill in ids:
        folders = (project.handlers / skill, project.specs / skill, *shared_folders(project, skill))
        paths = [path for folder in folders for path in _walk(folder, project.root)]
        for path in (*paths, *spec_files(skill)):
            found.setdefault(path, skill)
    shared = [project.templates]
    if set(ids) == set(project.skill_ids()):
        shared += [project.handlers, project.specs, *project.shared.values()]
    for folder in shared:
        for path in _walk(folder, project.root):
            found.setdefault(path, "")
    return [_read(project, path, skill, max_bytes) for path, skill in sorted(found.items())]


def decode(name: str, content: bytes) -> str:
    """Python source is read as Python reads it. Any other file keeps its readable parts."""
    if name.endswith(".py"):
        with suppress(SyntaxError, ValueError, LookupError):
            return importlib.util.decode_source(content)
    # Without its NULs, the ASCII text in a UTF-16 or binary file is visible too.
    return io.TextIOWrapper(io.BytesIO(content.replace(b"\0", b"")), "utf-8-sig", "replace").read()


def copy_out(sources: Iterable[ScannedFile], folder: Path) -> dict[str, ScannedFile]:
    """Writes the files as UTF-8 with numbers for names, and returns them by those names.

    Scanners would skip the originals because of a name, a folder, an encoding or an ignore file.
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
    """Hides an encoding declaration, since the copy is already UTF-8."""
    return line.replace("coding", "------") if line.lstrip().startswith("#") else line


def _walk(path: Path, root: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yields every file below a path, following the links that stay inside the project."""
    real = Path(os.path.realpath(path))
    if not (path.is_dir() and real.is_relative_to(root)):
        if path.exists() or path.is_symlink():
            yield path
    elif real not in above:
        for child in path.iterdir():
            is_bytecode = path.name == "__pycache__" and child.suffix == ".pyc"
            if not is_bytecode and child.name not in _CACHES:
                yield from _walk(child, root, above | {real})


def _read(project: Project, path: Path, skill: str, max_bytes: int) -> ScannedFile:
    name = project.relative(path)
    if not Path(os.path.realpath(path)).is_relative_to(project.root):
        return ScannedFile(name, skill, error="it is a link that leads out of the project")
    if not path.is_file():
        return ScannedFile(name, skill, error="it is not a file, or is a link to nothing")
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        return ScannedFile(name, skill, error=f"it cannot be read ({error.strerror})")
    if len(content) > max_bytes:
        reason = f"it is larger than {max_bytes} bytes (max_file_bytes in [tool.skillc.scan])"
        return ScannedFile(name, skill, error=reason)
    text = decode(name, content)
    if not any(map(path.is_relative_to, (project.handlers, *project.shared.values()))):
        return ScannedFile(name, skill, text)
    if path.suffix.lower() in _COMPILED:
        return ScannedFile(name, skill, text, error="it may hold compiled or packed code")
    if path.suffix != ".py":
        return ScannedFile(name, skill, text)
    if line := _unparsable_line(content):
        return ScannedFile(name, skill, text, error="it is not valid Python", error_line=line)
    return ScannedFile(name, skill, text, is_code=True)


def _unparsable_line(content: bytes) -> int | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # A warning would quote the line.
            ast.parse(content)
    except SyntaxError as error:
        return error.lineno or 1
    except (ValueError, RecursionError, MemoryError):
        return 1
    return None


SECRET = "secret"
UNSCANNABLE = "unscannable"

HINTS = {
    "sql-from-strings": "declare the query in x-skill.database.queries and call it through ctx.db",
    "dynamic-code": "call or import the code by its name; parse data with json or ast.literal_eval",
    "subprocess": "do the work in Python, or in a service that is declared in x-skill.upstreams",
    "direct-network": "declare the service in x-skill.upstreams and call it through ctx.upstreams",
    "direct-database": "declare the query in x-skill.database.queries and call it through ctx.db",
    "direct-environment": "declare the value in x-skill.settings and read it from ctx.settings",
    SECRET: "remove it and revoke it; an upstream's credential belongs in "
    "SKILL_<ID>__<UPSTREAM>__SECRET",
    UNSCANNABLE: "a file that cannot be scanned may be unsafe: fix it or remove it",
}


class ScannerError(Exception):
    """A scanner is missing, crashed, or gave a report that cannot be trusted."""


@dataclass(frozen=True)
class ScanFinding:
    source: ScannedFile
    rule: str
    message: str
    line: int = 1
    column: int = 1
    severity: Severity = "error"
    seen_by: str = ""
    secret: str = field(default="", repr=False)
    """The value is kept only so that it can be masked in other messages."""

    def diagnostic(self) -> Diagnostic:
        # There is no excerpt, since any line may hold a secret that no scanner recognizes.
        return Diagnostic(
            self.rule,
            f"{self.message} ({self.seen_by})" if self.seen_by else self.message,
            Location(self.source.path, max(self.line, 1), max(self.column, 1)),
            self.severity,
            HINTS.get(self.rule, ""),
            self.source.skill,
        )
