"""One OpenAPI document, a skill's or an upstream's: from its files to checked 3.1 in one piece."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from skillc.contract.model import BEARER_SCHEME
from skillc.jsonvalue import Json
from skillc.spec import drafts, validation
from skillc.spec.bundler import Bundler
from skillc.spec.consistency import consistency_errors, cycle_errors
from skillc.spec.files import MAX_ERRORS, Files, Finding, Origin, Origins, Unresolved
from skillc.spec.grammar import Site, in_order, walk


@dataclass(frozen=True)
class Document:
    """Sound only while its files have no faults."""

    value: dict[str, Any]
    origins: Origins
    operation_ids: list[str]


def load_document(
    files: Files, path: Path, *, only: Collection[str] | None = None, validate: bool = True
) -> Document:
    """Adds its faults to those of `files`. Raises Unresolved where nothing more can be checked."""
    main = files.read(path)
    _check_version(files, Origin(main))
    if only is None:
        _refuse_published(files, Origin(main))
    bundler = Bundler(files, main, only)
    document, origins = bundler.bundle(), bundler.origins
    reported: set[str] = set()

    def report(rule: str, findings: Iterable[Finding]) -> None:
        # Checks overlap, and the first to speak of a place says it best.
        unsaid = (each for each in findings if each.pointer not in reported)
        for at, message, hint in list(islice(unsaid, MAX_ERRORS + 1)):
            reported.add(at)
            files.report(origins.of(at), rule, message, hint)

    if only is not None and isinstance(document.get("paths"), dict):
        document["paths"] = {path: item for path, item in document["paths"].items() if item}
    report("openapi", validation.structure_errors(document, is_30=bundler.is_30))
    sites = list(walk(document))
    if bundler.is_30:
        for site in sites:
            _upgrade(site)
    report("extension", validation.extension_errors(sites, of_skill=only is None))
    report("schema", validation.schema_errors(sites))
    report("openapi", consistency_errors(document, sites, origins))
    report("reference", cycle_errors(document))
    schemas = [site for site in sites if site.kind == "schema"]
    for site in schemas:
        drafts.drop_spent_keywords(site.node)
    if not files.errors:
        report("schema", validation.compile_errors(schemas))
        if validate:
            from skillc.spec.library import remaining_errors

            report("openapi", remaining_errors(document))
    document.pop("jsonSchemaDialect", None)
    document.setdefault("paths", {})
    document["openapi"] = "3.1.0"
    return Document(in_order("document", document), origins, bundler.operation_ids)


def _check_version(files: Files, root: Origin) -> None:
    document: Json = root.value
    version = document.get("openapi") if isinstance(document, dict) else None
    key, hint = "openapi", "start the file with openapi: 3.1.0"
    if isinstance(version, str) and version.startswith(("3.0.", "3.1.")):
        return
    if not isinstance(document, dict):
        message = "the file is empty" if document is None else "this is not an OpenAPI document"
    elif "swagger" in document:
        key, message = "swagger", "this is Swagger 2.0, and skillc reads OpenAPI 3.0 and 3.1"
        hint = "convert it to OpenAPI 3 first, for example with swagger2openapi"
    elif version is None:
        message = "the document does not say its OpenAPI version"
    elif str(version) in ("3", "3.0", "3.1"):
        message = "the OpenAPI version needs three numbers"
        hint = f"write openapi: {'3.1.0' if str(version) == '3.1' else '3.0.3'}"
    else:
        message = f"OpenAPI {str(version)[:20]} is not supported: skillc reads 3.0 and 3.1"
        hint = "write openapi: 3.1.0, and remove what 3.1 does not have"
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
