"""Completes `x-skill.upstreams` with each upstream's spec, cut down to the allowed operations."""

from typing import Any

from skillc.compiler.spec.files import Unresolved
from skillc.compiler.spec.load import Loading, load_document
from skillc.compiler.spec.validation import mapping_at
from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import pointer


def complete(loading: Loading) -> None:
    upstreams = mapping_at(loading.skill, "upstreams")
    loading.check_names(upstreams, "/x-skill/upstreams")
    for name, upstream in upstreams.items():
        if isinstance(upstream, dict):
            _include_spec(loading, upstream, pointer("x-skill", "upstreams", name))


def _include_spec(loading: Loading, upstream: dict[str, Any], at: str) -> None:
    name, listed = upstream.get("spec"), upstream.get("operations")
    if not (name and isinstance(name, str) and isinstance(listed, list)):
        return
    try:
        only = {item for item in listed if isinstance(item, str)}
        path = loading.path_of(name, f"{at}/spec")
        loaded = load_document(loading.files, path, only=only, validate=loading.validate)
    except Unresolved as error:
        loading.report(f"{at}/spec", "reference", error.message, error.hint)
        return
    for index, operation in enumerate(listed):
        if isinstance(operation, str) and operation not in loaded.operation_ids:
            message = f"{name} has no operation {operation!r}"
            hint = suggestion(operation, loaded.operation_ids)
            loading.report(f"{at}/operations/{index}", "extension", message, hint)
    upstream["document"] = loaded.value
    loading.origins.update({f"{at}/document{inner}": one for inner, one in loaded.origins.items()})
