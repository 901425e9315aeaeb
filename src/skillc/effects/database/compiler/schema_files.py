"""Reads what `database.schema` names: a file, a list or a folder of migrations."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skillc.compiler.spec.files import MAX_ERRORS, Files, Unresolved
from skillc.compiler.spec.load import Loading
from skillc.compiler.spec.model import Spec
from skillc.compiler.spec.source import SpecFile
from skillc.compiler.sql.catalog import Catalog
from skillc.compiler.sql.ddl.used import used_sql
from skillc.compiler.sql.reader import read_schema
from skillc.core.jsonvalue import Json
from skillc.core.migrations import migration_files, up_steps
from skillc.core.sql import script_statements
from skillc.core.sql_script import Command, Script, commands

_AT = "/x-skill/database"
_PLACES = "database.schema"


class SchemaFiles:
    """Adds its errors to those of `files`."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._sources: dict[Script, SpecFile] = {}
        self.commands: list[Command] = []

    def add(self, path: Path) -> None:
        """Reads a file, or the migrations in a folder. Raises Unresolved."""
        paths = [path]
        if self._files.is_folder(path) and not (paths := migration_files(path)):
            name = self._files.project.relative(path)
            raise Unresolved(f"{name} has no migrations", "name the folder with the .sql files")
        for one in paths:
            source = self._files.read(one, parse=False)
            script = Script(source.name, up_steps(source.text))
            if script not in self._sources:
                self._sources[script] = source
                self.commands += commands(script)

    @property
    def text(self) -> str:
        return "".join(script.text for script in self._sources)

    def places(self, ddl: str) -> dict[str, str]:
        """The file and the line of each statement of `ddl`, as SQLite gets it."""
        used = {command.text for command in commands(Script("", ddl))}
        found = (command for command in self.commands if command.text in used)
        return {sql: command.place for command in found for sql in script_statements(command.text)}

    def catalog(self, queries: list[str]) -> Catalog:
        catalog, errors = read_schema(self.commands, queries)
        for error in errors[:MAX_ERRORS]:
            place = error.script.position(error.offset)
            found = self._sources[error.script].diagnostic(
                "sql-schema", error.message, place, error.hint
            )
            self._files.errors.append(found)
        return catalog


def places_of(spec: Spec) -> dict[str, str]:
    """For a portable skill, the result of `SchemaFiles.places`."""
    found = spec.analyses.get(_PLACES)
    return found if isinstance(found, dict) else {}


def include_schema(loading: Loading, database: dict[str, Any]) -> Catalog | None:
    """Sets `ddl`. Of migrations it has what the skill uses, and code_hash covers only that."""
    written, project = database["schema"], loading.files.project
    paths = dict(_paths(loading, written))
    is_one_file = isinstance(written, str) and not any(map(os.path.isdir, paths.values()))
    files = loading.files if is_one_file else Files(project)
    files.errors = loading.files.errors
    schema = SchemaFiles(files)
    for at, path in paths.items():
        try:
            schema.add(path)
        except Unresolved as error:
            loading.report(at, "reference", error.message, error.hint)
    if files.errors:
        return None
    declared = (*database.get("queries", {}).values(), *database.get("invariants", {}).values())
    queries = [query["sql"] for query in declared]
    if is_one_file:
        database["ddl"] = schema.text
    else:
        database["ddl"] = loading.excerpts[f"#{_AT}/ddl"] = used_sql(schema.commands, queries)
        database["migrations"] = list(map(project.relative, paths.values()))
        loading.unhashed_files.extend((*paths.values(), *files.sources))
    if database["dialect"] == "portable":
        loading.analyses[_PLACES] = schema.places(database["ddl"])
    for key in ("ddl", "migrations"):
        loading.origins[f"{_AT}/{key}"] = loading.origins.of(f"{_AT}/schema")
    return schema.catalog(queries)


def _paths(loading: Loading, written: Json) -> Iterator[tuple[str, Path]]:
    is_list = isinstance(written, list)
    for index, name in enumerate(written if is_list else [written]):
        at = f"{_AT}/schema" + f"/{index}" * is_list
        if not name or not isinstance(name, str):
            continue  # Validation has reported it.
        try:
            yield at, loading.path_of(name, at)
        except Unresolved as error:
            loading.report(at, "reference", error.message, error.hint)
