"""Collects the files that a skill's code_hash covers."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from skillc.compiler.spec.imports import imported_packages
from skillc.core.errors import RefusedError
from skillc.core.formats.code_hash import hash_sources
from skillc.core.project import Project

if TYPE_CHECKING:
    from skillc.compiler.spec.model import Spec

_LEFT_BY_TOOLS = (".pyc", ".pyo", ".orig", ".rej", ".swp", "~", "Thumbs.db", "desktop.ini")


def code_hash(
    project: Project, spec: "Spec", handler_files: Mapping[str, bytes] | None = None
) -> str:
    """`handler_files` stands in for the handler package on disk."""
    if handler_files is None:
        handler_files = _files_in(project, project.handlers / spec.contract.skill_id)
    shared = shared_sources(project, handler_files)
    return hash_sources(spec.parsed, template_overrides(project), handler_files, shared)


def handler_files(project: Project, skill_id: str) -> dict[str, bytes]:
    """The handler package, by path from its folder: without hidden files and caches."""
    return _files_in(project, project.handlers / skill_id)


def shared_sources(project: Project, handlers: Mapping[str, bytes]) -> dict[str, bytes]:
    """The shared packages that these files import, directly or not, as `<package>/<path>`."""
    found: dict[str, bytes] = {}
    unused, pending = dict(project.shared), [handlers]
    while unused and pending:
        for package in imported_packages(pending.pop()) & unused.keys():
            pending.append(files := _files_in(project, unused.pop(package)))
            found |= {f"{package}/{name}": data for name, data in files.items()}
    return dict(sorted(found.items()))


def shared_folders(project: Project, skill_id: str) -> list[Path]:
    """The folders of the shared packages that a skill imports."""
    if not project.shared:
        return []
    try:
        files = shared_sources(project, handler_files(project, skill_id))
    except (RefusedError, OSError):  # Generating reports it. Any of them may be in use.
        return list(project.shared.values())
    used = {name.partition("/")[0] for name in files}
    return [folder for package, folder in project.shared.items() if package in used]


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
        (project.root / "src" / "skillc" / "core" / "builtin.py").is_file()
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
