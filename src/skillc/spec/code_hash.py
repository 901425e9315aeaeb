"""Collects the files that a skill's code_hash covers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from skillc.errors import RefusedError
from skillc.formats.code_hash import hash_sources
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
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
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
