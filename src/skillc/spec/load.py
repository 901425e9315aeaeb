"""From a skill's files to its `Spec`, or to every fault in them."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillc.contract.reader import read_contract
from skillc.diagnostics import Diagnostic, DiagnosticError, Location, suggestion
from skillc.jsonvalue import Json, pointer
from skillc.project import SPEC_NAMES, Project, id_error
from skillc.spec.document import Document, load_document
from skillc.spec.files import Files, Origin, Origins, Unresolved
from skillc.spec.model import Spec
from skillc.spec.publish import publish

RESERVED_ID = "skillc"


def load_spec(project: Project, skill_id: str, *, validate: bool = True) -> Spec:
    """Raises Findings. `validate=False` saves the last run of openapi-spec-validator itself."""
    folder = project.specs / skill_id
    main, *others = [folder / name for name in SPEC_NAMES if os.path.lexists(folder / name)] or [
        folder / SPEC_NAMES[0]
    ]
    files = Files(project)
    if error := id_error(skill_id, RESERVED_ID):
        message = f"the folder's name {skill_id!r} cannot be a skill's id: {error}"
        files.errors.append(_of_file(project.relative(main), "id", message, "rename the folder"))
    for other in others:
        message = f"{main.name} is already this skill's spec"
        files.errors.append(_of_file(project.relative(other), "id", message, "keep only one"))
    return load_file(files, main, skill_id, strict=project.strict, validate=validate)


def load_file(
    files: Files, main: Path, skill_id: str, *, strict: bool, validate: bool = True
) -> Spec:
    try:
        document = load_document(files, main, validate=validate)
        complete_skill(files, document, skill_id, strict=strict, validate=validate)
    except Unresolved as error:
        if error.message:
            name = files.project.relative(main)
            files.errors.append(_of_file(name, "reference", error.message, error.hint))
    if files.errors:
        raise DiagnosticError(replace(each, skill=skill_id) for each in files.errors)
    parsed = {
        Path(os.path.relpath(path, main.parent)).as_posix() if index else "": source.value
        for index, (path, source) in enumerate(files.sources.items())
    }
    contract = read_contract(publish(document, skill_id))
    return Spec(contract, tuple(files.sources), parsed, document.origins)


def _of_file(name: str, rule: str, message: str, hint: str) -> Diagnostic:
    return Diagnostic(rule, message, Location(name), hint=hint)


def complete_skill(
    files: Files, document: Document, skill_id: str, *, strict: bool, validate: bool
) -> None:
    """Passes over malformed parts, which have been reported."""
    origins = document.origins
    skill = {"id": skill_id, "version": 1, "types": "wire", "strict": strict}
    skill = document.value["x-skill"] = skill | _map(document.value, "x-skill")
    database = _map(skill, "database")
    for steps, names, reserved in (
        (("upstreams",), _map(skill, "upstreams"), ""),
        (("settings",), _map(skill, "settings"), "database_url"),
        (("database", "queries"), _map(database, "queries"), ""),
    ):
        for name in names:
            if error := id_error(name, reserved):
                origin = origins.of(pointer("x-skill", *steps, name))
                files.report(
                    origin, "extension", f"{name!r} cannot be a name: {error}", "rename it"
                )
    if isinstance(skill.get("database"), dict):
        _complete_database(files, origins, database)
    for name, upstream in _map(skill, "upstreams").items():
        if isinstance(upstream, dict):
            at = pointer("x-skill", "upstreams", name)
            _complete_upstream(files, origins, upstream, at, validate)


def _map(node: Json, key: str) -> dict[str, Any]:
    return node[key] if isinstance(node.get(key), dict) else {}


def _named_file(files: Files, origin: Origin, name: str) -> Path:
    if Path(name).is_absolute():
        raise Unresolved(f"{name!r} is an absolute path", "write it relative to this file")
    if "://" in name:
        hint = "save a copy in the spec's folder, and name it by its relative path"
        raise Unresolved(f"{name!r} is remote, and skillc fetches nothing", hint)
    path = Path(os.path.normpath(origin.source.path.parent / name))
    files.links[origin] = name, path
    return path


def _complete_database(files: Files, origins: Origins, database: dict[str, Any]) -> None:
    database.setdefault("dialect", "portable")
    at = "/x-skill/database/schema"
    if isinstance(database.get("schema"), str) and database["schema"]:
        try:
            path = _named_file(files, origins.of(at), database["schema"])
            database["ddl"] = files.read(path, parse=False).text
        except Unresolved as error:
            files.report(origins.of(at), "reference", error.message, error.hint)
        origins["/x-skill/database/ddl"] = origins.of(at)
    if not files.errors:
        for query in _map(database, "queries").values():
            from skillc.spec.sql import writes

            query["writes"] = query.get("writes") or writes(query["sql"], database["dialect"])


def _complete_upstream(
    files: Files, origins: Origins, upstream: dict[str, Any], at: str, validate: bool
) -> None:
    name, listed = upstream.get("spec"), upstream.get("operations")
    if not (name and isinstance(name, str) and isinstance(listed, list)):
        return
    try:
        only = {each for each in listed if isinstance(each, str)}
        path = _named_file(files, origins.of(at + "/spec"), name)
        loaded = load_document(files, path, only=only, validate=validate)
    except Unresolved as error:
        files.report(origins.of(at + "/spec"), "reference", error.message, error.hint)
        return
    for index, operation in enumerate(listed):
        if isinstance(operation, str) and operation not in loaded.operation_ids:
            origin = origins.of(at + pointer("operations", index))
            hint = suggestion(operation, loaded.operation_ids)
            files.report(origin, "extension", f"{name} has no operation {operation!r}", hint)
    upstream["document"] = loaded.value
    origins.update({f"{at}/document{inner}": origin for inner, origin in loaded.origins.items()})
