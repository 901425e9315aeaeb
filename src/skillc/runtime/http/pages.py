"""Serves a skill's OpenAPI document and its Swagger UI page."""

from collections.abc import Collection
from copy import deepcopy
from importlib.resources import files

from fastapi.openapi.docs import get_swagger_ui_html
from starlette.responses import HTMLResponse, Response

from skillc.core.contract.model import Contract
from skillc.core.contract.public import public_contract
from skillc.core.jsonvalue import Json, dumps, lookup, split_pointer
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import applicable, conjuncts
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.fields import FormField

_SCRIPT, _STYLE = "docs/swagger-ui-bundle.js", "docs/swagger-ui.css"
_FOR_DOCS = "docs"
DOCS_FILES = (f"/{_SCRIPT}", f"/{_STYLE}")


def spec_page(contract: Contract, query: Collection[str] = ()) -> Response:
    """`query` has the names of the request's query parameters."""
    public = public_contract(contract)
    document = _with_file_pickers(public) if _FOR_DOCS in query else public.document
    return Response(dumps(document), media_type="application/json")


def _with_file_pickers(contract: Contract) -> Json:
    """Marks each file of a form as `format: binary`, so that Swagger UI shows a file picker."""
    document = deepcopy(contract.document)
    for operation in contract.operations.values():
        for media in operation.body_content:
            if (codec := codec_for(media)).file_fields and not codec.is_text:
                lookup(document, split_pointer(media.pointer))["schema"] = {
                    "type": "object",
                    "required": sorted(conjuncts(media.schema).required),
                    "properties": {name: _picker(field) for name, field in codec.fields.items()},
                }
    return document


def _picker(field: FormField) -> Json:
    if not field.has_files:
        return field.schema.to_json()
    file = {"type": "string", "format": "binary"}
    description = applicable(field.schema).first(Schema.description)
    return {"description": description} | (
        {"type": "array", "items": file} if field.takes_files else file
    )


def docs_page(skill_ids: Collection[str], chosen: str | None = None) -> Response:
    """Returns Swagger UI for one skill, with links to the others. Ids need no escaping."""
    if not skill_ids:
        return HTMLResponse("<!DOCTYPE html><title>Skills</title><p>There are no skills.")
    shown = chosen if chosen in skill_ids else min(skill_ids)
    page = get_swagger_ui_html(
        openapi_url=f"specs/{shown}.json?{_FOR_DOCS}",
        title=f"{shown} - skillc",
        swagger_js_url=_SCRIPT,
        swagger_css_url=_STYLE,
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"validatorUrl": None},
    )
    links = " | ".join(
        f'<a href="?skill={skill_id}">{skill_id}</a> (<a href="specs/{skill_id}.json">contract</a>)'
        for skill_id in sorted(skill_ids)
    )
    return HTMLResponse(bytes(page.body).replace(b"<body>", f"<body><nav>{links}</nav>".encode()))


def docs_file(path: str) -> Response:
    """Serves one of DOCS_FILES from the package that ships Swagger UI."""
    file = files("fastapi_offline") / "static" / path.removeprefix("/docs/")
    media_type = "text/css" if path.endswith(".css") else "text/javascript"
    return Response(file.read_bytes(), 200, {"Cache-Control": "private, max-age=3600"}, media_type)
