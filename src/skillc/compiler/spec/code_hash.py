"""Collects the files that a skill's code_hash covers."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from skillc.core.errors import RefusedError
from skillc.core.formats.code_hash import file_digests, hash_sources
from skillc.core.jsonvalue import dumps
from skillc.core.packages import imported_files, package_files
from skillc.core.project import Project

if TYPE_CHECKING:
    from skillc.compiler.spec.model import Spec


def code_hash(
    project: Project, spec: "Spec", handler_files: Mapping[str, bytes] | None = None
) -> str:
    """`handler_files` stands in for the handler package on disk."""
    if handler_files is None:
        handler_files = _files_in(project, project.handlers / spec.contract.skill_id)
    shared = shared_sources(project, handler_files)
    return hash_sources(spec.parsed, template_overrides(project), handler_files, shared)


def sources_json(project: Project, spec: "Spec") -> str:
    """What a router needs to compute the same hash from the installed packages."""
    templates = file_digests(template_overrides(project))
    record = {"shared": sorted(project.shared), "templates": templates, "spec": spec.parsed}
    return dumps(record, indent=2) + "\n"


def handler_files(project: Project, skill_id: str) -> dict[str, bytes]:
    """The handler package, by path from its folder: without hidden files and caches."""
    return _files_in(project, project.handlers / skill_id)


def shared_sources(project: Project, handlers: Mapping[str, bytes]) -> dict[str, bytes]:
    """The shared packages that these files import, directly or not, as `<package>/<path>`."""
    return imported_files(
        handlers, project.shared, lambda name: _files_in(project, project.shared[name])
    )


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
    return package_files(folder, partial(_inside, project), project.relative)


def _inside(project: Project, path: Path) -> Path:
    if not Path(os.path.realpath(path)).is_relative_to(project.root.resolve()):
        raise RefusedError(f"{project.relative(path)} is a link out of the project: copy it in")
    return path
