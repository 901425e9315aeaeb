"""`skillc new --table`: the spec and the handlers of a skill that works on one table."""

import os
from collections.abc import Iterator
from pathlib import Path

from skillc.compiler.lint import lint
from skillc.compiler.scaffold.files import (
    creating,
    handlers_from,
    load_new_spec,
    render,
    require_new_id,
    with_editor_line,
)
from skillc.compiler.scaffold.proxy import flow_yaml
from skillc.compiler.spec.files import Files, Unresolved
from skillc.core.diagnostics import DiagnosticError
from skillc.core.errors import RefusedError, SkillcError
from skillc.core.project import Project
from skillc.core.supabase import USES_AUTH
from skillc.effects.database.compiler.scaffold.queries import seed_sql
from skillc.effects.database.compiler.scaffold.resource import Resource, resource_of
from skillc.effects.database.compiler.scaffold.view import template_values
from skillc.effects.database.compiler.schema_files import SchemaFiles

_SEED = "seed.sql"
_PORTABILITY = ("query-portable", "query-may-differ", "query-schema")


def new_table_skill(
    project: Project, skill_id: str, table: str, schema: Path, owner: str | None
) -> tuple[list[Path], list[str]]:
    """Returns the paths of the files that were written, and what the user should know."""
    require_new_id(project, skill_id, with_handlers=True)
    folder, source = project.specs / skill_id, _read(project, schema)
    resource = resource_of(source.catalog([]), table, owner)
    if any("autoincrement" in command.words for command in source.commands):
        raise SkillcError(
            "the schema has AUTOINCREMENT, and a skill's SQL must also run on PostgreSQL: "
            "use a UUID key, or GENERATED ALWAYS AS IDENTITY"
        )
    is_supabase = bool(USES_AUTH.search(source.text))
    seed = resource.owner and seed_sql(resource.table, resource.owner.name)
    values = {
        "schema": flow_yaml(Path(os.path.relpath(schema.resolve(), folder)).as_posix()),
        "seed": seed and _SEED,
    }

    def spec_text(is_portable: bool) -> bytes:
        every = values | template_values(resource, is_portable)
        text = render(project, "new/table.yaml", id=skill_id, **every)
        return with_editor_line(project, text.encode())

    main = folder / "openapi.yaml"
    files = {main: spec_text(not is_supabase)} | ({folder / _SEED: seed.encode()} if seed else {})
    files |= handlers_from(project, skill_id, "new/table.py", **template_values(resource, True))
    with creating(files):
        found = lint(project, load_new_spec(project, skill_id), quick=True)
        if any(one.rule in _PORTABILITY for one in found):
            main.write_bytes(spec_text(False))
            found = lint(project, load_new_spec(project, skill_id), quick=True)
        if errors := [one for one in found if one.level == "error"]:
            problem = DiagnosticError(errors)
            raise RefusedError(f"nothing was written, because lint would refuse it: {problem}")
    return list(files), list(_notes(resource, bool(seed)))


def _read(project: Project, path: Path) -> SchemaFiles:
    if not path.exists():
        raise SkillcError(f"there is no {path}; --schema takes an SQL file or a folder of them")
    if not path.resolve().is_relative_to(project.root):
        raise SkillcError(f"{path} is outside the project: copy it to {project.root}")
    files = Files(project)
    source = SchemaFiles(files)
    try:
        source.add(path.resolve())
    except Unresolved as error:
        raise SkillcError(f"{error.message}; {error.hint}") from None
    source.catalog([])
    if files.errors:
        raise DiagnosticError(files.errors)
    return source


def _notes(resource: Resource, has_seed: bool) -> Iterator[str]:
    table, owner = resource.table, resource.owner
    if owner:
        yield f"each caller gets only the rows whose {owner.name} is their user id"
    else:
        yield f"every caller can read and change all of {table.name}; --owner COLUMN prevents that"
    if table.has_row_security:
        yield f"to apply the policies of {table.name} too, add row_security to the spec"
    for key in table.foreign_keys:
        if not (has_seed and owner and key.columns == (owner.name,)):
            yield (
                f"{', '.join(key.columns)} can name any row of {key.target.name}; "
                "give the spec a database.seed with such rows for tests"
            )
    for one in resource.fields:
        if one.taken is None and not one.is_automatic:
            part = "is read-only" if one.given else "is left out"
            yield f"{one.name} {part}, because skillc has no JSON schema for its type"
