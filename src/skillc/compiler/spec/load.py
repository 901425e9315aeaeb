"""Loads a skill's spec: reads, bundles, validates and publishes it, or reports every error."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from skillc.compiler.spec import drafts, nullable, openapi32, postgrest, swagger, validation
from skillc.compiler.spec.bundler import Bundler
from skillc.compiler.spec.files import MAX_ERRORS, Files, Finding, Origin, Origins, Unresolved
from skillc.compiler.spec.model import Spec
from skillc.compiler.spec.publish import publish
from skillc.compiler.spec.validation import consistency_errors, cycle_errors, mapping_at
from skillc.core.contract.grammar import Site, in_order, walk
from skillc.core.contract.kinds import KINDS
from skillc.core.contract.model import BEARER_SCHEME
from skillc.core.contract.reader import read_contract
from skillc.core.diagnostics import Diagnostic, DiagnosticError, Location
from skillc.core.jsonvalue import Json, pointer
from skillc.core.project import SPEC_NAMES, Project, id_error

RESERVED_ID = "skillc"

LoadedSkills = dict[str, Spec | DiagnosticError | None]
"""The skills that calls have led to. None stands for one that is still being loaded."""


@dataclass(frozen=True)
class Document:
    """A skill's or an upstream's document as OpenAPI 3.1 or 3.2. Invalid if there were errors."""

    value: dict[str, Any]
    origins: Origins
    operation_ids: list[str]


@dataclass(frozen=True)
class Loading:
    """What each kind's `compiler.load.complete` gets, to fill in its part of `x-skill`.

    That part may be malformed. `files.errors` then has the error already.
    """

    files: Files
    document: dict[str, Any]
    skill: dict[str, Any]
    """The value of `x-skill`, to be changed in place."""
    origins: Origins
    validate: bool
    loaded: LoadedSkills
    unhashed_files: list[Path] = field(default_factory=list)
    """Becomes `Spec.unhashed_files`."""
    excerpts: dict[str, str] = field(default_factory=dict)
    """The parts of those files that code_hash covers all the same."""
    analyses: dict[str, object] = field(default_factory=dict)
    """Becomes `Spec.analyses`."""

    def report(self, at: str, rule: str, message: str, hint: str) -> None:
        self.files.report(self.origins.of(at), rule, message, hint)

    def check_names(self, names: Iterable[str], at: str, reserved: str = "") -> None:
        for name in names:
            if error := id_error(name, reserved):
                message = f"{name!r} cannot be a name: {error}"
                self.report(at + pointer(name), "extension", message, "rename it")

    def path_of(self, name: str, at: str) -> Path:
        """Resolves the name of a file, which is written at this pointer. Raises Unresolved."""
        if Path(name).is_absolute():
            raise Unresolved(f"{name!r} is an absolute path", "write it relative to this file")
        if "://" in name:
            hint = "save a copy in the spec's folder, and name it by its relative path"
            raise Unresolved(f"{name!r} is remote, and skillc fetches nothing", hint)
        origin = self.origins.of(at)
        path = Path(os.path.normpath(origin.source.path.parent / name))
        self.files.links[origin] = name, path
        return path

    def include_text(self, owner: dict[str, Any], at: str, key: str, text_key: str) -> None:
        """If `owner[key]` names a file, puts its text into `owner[text_key]`."""
        if isinstance(owner.get(key), str) and owner[key]:
            try:
                path = self.path_of(owner[key], f"{at}/{key}")
                owner[text_key] = self.files.read(path, parse=False).text
            except Unresolved as error:
                self.report(f"{at}/{key}", "reference", error.message, error.hint)
            self.origins[f"{at}/{text_key}"] = self.origins.of(f"{at}/{key}")


def load_spec(project: Project, skill_id: str, *, validate: bool = True) -> Spec:
    """Raises DiagnosticError. `validate=False` skips the final, slow openapi-spec-validator run."""
    return load_skill(project, skill_id, {}, validate)


def load_skill(project: Project, skill_id: str, loaded: LoadedSkills, validate: bool) -> Spec:
    folder = project.specs / skill_id
    main, *others = [folder / name for name in SPEC_NAMES if os.path.lexists(folder / name)] or [
        folder / SPEC_NAMES[0]
    ]
    files = Files(project)
    if error := id_error(skill_id, RESERVED_ID):
        message = f"the folder's name {skill_id!r} cannot be a skill's id: {error}"
        files.errors.append(_file_error(project.relative(main), "id", message, "rename the folder"))
    for other in others:
        message = f"{main.name} is already this skill's spec"
        files.errors.append(_file_error(project.relative(other), "id", message, "keep only one"))
    return load_file(files, main, skill_id, strict=project.strict, validate=validate, loaded=loaded)


def load_file(
    files: Files,
    main: Path,
    skill_id: str,
    *,
    strict: bool,
    validate: bool = True,
    loaded: LoadedSkills | None = None,
) -> Spec:
    try:
        document = load_document(files, main, validate=validate)
        defaults = {"id": skill_id, "version": 1, "types": "wire", "strict": strict}
        skill = document.value["x-skill"] = defaults | mapping_at(document.value, "x-skill")
        others = {} if loaded is None else loaded
        others[skill_id] = None
        loading = Loading(files, document.value, skill, document.origins, validate, others)
        loading.check_names(mapping_at(skill, "settings"), "/x-skill/settings", "database_url")
        for kind in KINDS.values():
            if kind.key in skill:
                kind.load("compiler.load", "complete")(loading)
    except Unresolved as error:
        if error.message:
            name = files.project.relative(main)
            files.errors.append(_file_error(name, "reference", error.message, error.hint))
    if files.errors:
        raise DiagnosticError(replace(error, skill=skill_id) for error in files.errors)
    parsed = {
        Path(os.path.relpath(path, main.parent)).as_posix() if index else "": source.value
        for index, (path, source) in enumerate(files.sources.items())
    }
    parsed |= loading.excerpts
    contract = read_contract(publish(document.value, document.origins, skill_id))
    others_read = tuple(dict.fromkeys(loading.unhashed_files))
    return Spec(
        contract, tuple(files.sources), parsed, document.origins, others_read, loading.analyses
    )


def _file_error(name: str, rule: str, message: str, hint: str) -> Diagnostic:
    return Diagnostic(rule, message, Location(name), hint=hint)


def load_document(
    files: Files, path: Path, *, only: Collection[str] | None = None, validate: bool = True
) -> Document:
    """Adds errors to `files.errors`. Raises Unresolved if checking cannot continue.

    With `only` it is an upstream's document, and is cut down to those operations.
    """
    main = files.read(path)
    _check_version(files, Origin(main))
    if only is None:
        _refuse_published(files, Origin(main))
    bundler = Bundler(files, main, only)
    document, origins = bundler.bundle(), bundler.origins
    reported: set[str] = set()

    def report(rule: str, findings: Iterable[Finding]) -> None:
        # The checks overlap. The first error for a place is the most precise, so keep only that.
        unreported = (finding for finding in findings if finding.pointer not in reported)
        for at, message, hint in list(islice(unreported, MAX_ERRORS + 1)):
            reported.add(at)
            files.report(origins.of(at), rule, message, hint)

    if only is not None and isinstance(document.get("paths"), dict):
        document["paths"] = {path: item for path, item in document["paths"].items() if item}
    if bundler.version == "2.0":
        report("openapi", swagger.structure_errors(document))
        report("reference", cycle_errors(document))
        _convert_swagger(files, document, origins)
    else:
        report("openapi", validation.structure_errors(document, is_30=bundler.is_30))
    sites = list(walk(document))
    if bundler.is_30:
        for site in sites:
            _upgrade(site)
    if bundler.version == "3.2":
        report("unsupported", openapi32.unsupported(sites, of_skill=only is None))
    report("unsupported", openapi32.unframed_items(sites))
    report("extension", validation.extension_errors(sites, of_skill=only is None))
    report("schema", validation.schema_errors(sites))
    report("openapi", consistency_errors(document, sites, origins))
    report("reference", cycle_errors(document))
    schemas = [site for site in sites if site.kind == "schema"]
    marked = [site.node for site in schemas if nullable.is_marked(site.node)]
    for site in schemas:
        drafts.drop_bundling_keywords(site.node)
    has_items = any(site.kind == "media" and "itemSchema" in site.node for site in sites)
    document["openapi"] = "3.2.0" if bundler.version == "3.2" or has_items else "3.1.0"
    if not files.errors:
        report("schema", validation.compile_errors(schemas))
        if validate:
            from skillc.compiler.spec.library import remaining_errors

            report("openapi", remaining_errors(document))
    if only is not None and marked and not files.errors:
        nullable.allow_null_in_answers(document, marked)
    is_postgrest = bundler.version == "2.0" and postgrest.is_postgrest(main.value)
    if is_postgrest and only is not None and not files.errors:
        postgrest.correct_upstream(document, origins)
    document.pop("jsonSchemaDialect", None)
    document.pop("$self", None)
    document.setdefault("paths", {})
    return Document(in_order("document", document), origins, bundler.operation_ids)


def _convert_swagger(files: Files, document: dict[str, Any], origins: Origins) -> None:
    if files.errors:
        raise Unresolved  # Only a well-formed document can be converted.
    before = Origins(origins)
    for at, message, hint in dict.fromkeys(swagger.SwaggerConverter(document, origins).convert()):
        files.report(before.of(at), "openapi", message, hint)
    postgrest.untype_filters(document, origins)


def _check_version(files: Files, root: Origin) -> None:
    document: Json = root.value
    version = document.get("openapi") if isinstance(document, dict) else None
    key, hint = "openapi", "start the file with openapi: 3.1.0"
    if isinstance(version, str) and version.startswith(("3.0.", "3.1.", "3.2.")):
        return
    if not isinstance(document, dict):
        message = "the file is empty" if document is None else "this is not an OpenAPI document"
    elif "swagger" in document and "openapi" not in document:
        if document["swagger"] == "2.0":
            return
        key, message = "swagger", "Swagger has only the version '2.0'"
        hint = "write swagger: '2.0', with the quotes"
    elif version is None:
        message = "the document does not say its OpenAPI version"
    elif str(version) in ("3", "3.0", "3.1", "3.2"):
        message = "the OpenAPI version needs three numbers"
        hint = f"write openapi: {'3.0.3' if str(version) in ('3', '3.0') else f'{version}.0'}"
    else:
        message = f"OpenAPI {str(version)[:20]} is not supported: skillc reads 3.0 to 3.2"
        hint = "write openapi: 3.2.0, and remove what 3.2 does not have"
    files.report(root.below(key), "version", message, hint)
    raise Unresolved


def _refuse_published(files: Files, root: Origin) -> None:
    if root.below("components", "securitySchemes", BEARER_SCHEME).value is not None:
        message = "this is a contract that skillc published, not a spec"
        hint = (
            "use the spec that it was made from: the contract no longer has the original security "
            "schemes and files. It can serve as an upstream's spec"
        )
        files.report(root.below("x-skill"), "extension", message, hint)
        raise Unresolved


def _upgrade(site: Site) -> None:
    kind, _, node, _ = site
    if kind == "schema":
        drafts.from_30(node)
    elif kind in ("parameter", "header") and node.get("in") != "query":
        # 3.0 ignores these outside a query, and 3.1 forbids them.
        node.pop("allowEmptyValue", None)
        node.pop("allowReserved", None)
