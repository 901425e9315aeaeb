"""`skillc new`: a skill from the template, from an existing document or from an example."""

import re
from dataclasses import replace
from pathlib import Path

from skillc.diagnostics import DiagnosticError, suggestion
from skillc.errors import RefusedError, SkillcError
from skillc.names import pascal_case
from skillc.project import Project, id_error
from skillc.resources import EXAMPLE_HANDLERS, EXAMPLE_SPECS
from skillc.scaffold.adopt import adopted_files
from skillc.scaffold.writing import creating, render
from skillc.spec.code_hash import handler_files
from skillc.spec.load import RESERVED_ID, load_spec
from skillc.spec.model import Spec


def new_skill(
    project: Project, skill_id: str, *, document: Path | None = None, example: str | None = None
) -> tuple[Spec, list[Path]]:
    """The new spec, and every file that was written."""
    if fault := id_error(skill_id, RESERVED_ID):
        raise SkillcError(f"{skill_id!r} cannot be a skill's id: {fault}")
    _require_free(project, project.specs / skill_id)
    if document is not None:
        files = adopted_files(project, skill_id, document)
    elif example is not None:
        _require_free(project, project.handlers / skill_id)
        files = _example_files(project, skill_id, example)
    else:
        text = render(project, "new/openapi.yaml", id=skill_id, name=pascal_case(skill_id))
        files = {project.specs / skill_id / "openapi.yaml": text.encode()}
    with creating(files):
        try:
            return load_spec(project, skill_id), list(files)
        except DiagnosticError as findings:
            message = f"nothing was written, because the new spec would not load: {findings}"
            raise RefusedError(message) from None


def _require_free(project: Project, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RefusedError(f"{project.relative(folder)} exists already: choose another id")


def _example_files(project: Project, skill_id: str, name: str) -> dict[Path, bytes]:
    examples = replace(
        Project.from_table(EXAMPLE_SPECS.parent, {}), specs=EXAMPLE_SPECS, handlers=EXAMPLE_HANDLERS
    )
    if name not in examples.skill_ids():
        raise SkillcError(f"there is no example {name!r}; {suggestion(name, examples.skill_ids())}")
    files = {
        project.specs / skill_id / path.relative_to(EXAMPLE_SPECS / name): path.read_bytes()
        for path in load_spec(examples, name, validate=False).files
    }
    for relative, content in handler_files(examples, name).items():
        files[project.handlers / skill_id / relative] = content
    return {path: _renamed(content, name, skill_id) for path, content in files.items()}


def _renamed(content: bytes, old: str, new: str) -> bytes:
    """With the new id in imports, folders and variables. Operations keep their names."""
    content = content.replace(f"SKILL_{old.upper()}__".encode(), f"SKILL_{new.upper()}__".encode())
    place = rf"\b((?:generated|skills|specs)[./]){old}\b"
    return re.sub(place.encode(), rf"\g<1>{new}".encode(), content)
