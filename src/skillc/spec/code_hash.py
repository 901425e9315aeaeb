"""The SHA-256 over what people wrote for a skill.

Released rows hold these hashes, so the recipe must never change: a test pins one.
"""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from unicodedata import normalize

from skillc.errors import RefusedError
from skillc.jsonvalue import Json, as_decimal, dumps
from skillc.project import Project

if TYPE_CHECKING:
    from skillc.spec.model import Spec

_LEFT_BY_TOOLS = (".pyc", ".pyo", ".orig", ".rej", ".swp", "~", "Thumbs.db", "desktop.ini")


def code_hash(
    project: Project, spec: "Spec", handler_files: Mapping[str, bytes] | None = None
) -> str:
    """`handler_files` stands in for the handler package on disk."""
    if handler_files is None:
        handler_files = _files_in(project, project.handlers / spec.contract.skill_id)
    return hash_sources(spec.parsed, template_overrides(project), handler_files)


def hash_sources(
    parsed: Json, templates: Mapping[str, bytes], handlers: Mapping[str, bytes]
) -> str:
    written = {"spec": parsed, "templates": _digests(templates), "handlers": _digests(handlers)}
    return hashlib.sha256(_canonical(written).encode(errors="surrogatepass")).hexdigest()


def handler_files(project: Project, skill_id: str) -> dict[str, bytes]:
    """The handler package, by path from its folder: without hidden files and caches."""
    return _files_in(project, project.handlers / skill_id)


def template_overrides(project: Project) -> dict[str, bytes]:
    """The project's own templates for generated code, by name.

    A copy of a built-in one counts: else an upgrade that changed the original would change hashes.
    """
    if _holds_the_tool(project):
        return {}
    found = sorted(project.templates.glob("[!.]*.jinja"))
    return {path.name: _inside(project, path).read_bytes() for path in found if path.is_file()}


def _holds_the_tool(project: Project) -> bool:
    """In skillc's own repository, templates/ holds the built-in templates."""
    return project.templates == project.root / "templates" and (
        (project.root / "src" / "skillc" / "resources.py").is_file()
    )


def _files_in(project: Project, folder: Path) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(each for each in folders if each[0] != "." and each != "__pycache__")
        paths = [Path(parent, n) for n in names if n[0] != "." and not n.endswith(_LEFT_BY_TOOLS)]
        for path in [Path(parent), *paths]:
            _inside(project, path)
        if os.path.realpath(parent) in seen:
            raise RefusedError(
                f"{project.relative(Path(parent))} links to its own package: remove it"
            )
        seen.add(os.path.realpath(parent))
        found |= {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}
    return dict(sorted(found.items()))


def _inside(project: Project, path: Path) -> Path:
    if not Path(os.path.realpath(path)).is_relative_to(project.root.resolve()):
        raise RefusedError(f"{project.relative(path)} is a link out of the project: copy it in")
    return path


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {
        normalize("NFC", name): hashlib.sha256(_without_line_ends(data)).hexdigest()
        for name, data in files.items()
    }


def _without_line_ends(data: bytes) -> bytes:
    """As in git, a file with a NUL is binary, and its bytes are all significant."""
    if b"\0" in data:
        return data
    return data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _canonical(value: Json, key: str = "") -> str:
    if isinstance(value, dict):
        # The order of responses decides which one a handler's bare value answers with.
        names = list(value) if key == "responses" else sorted(value)
        return "{" + ",".join(f"{dumps(n)}:{_canonical(value[n], n)}" for n in names) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if value is None or isinstance(value, str | bool):
        return dumps(value)
    return "{}/{}".format(*as_decimal(value).as_integer_ratio())
