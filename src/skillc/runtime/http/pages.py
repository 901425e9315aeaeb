"""The pages that describe skills."""

from collections.abc import Collection
from importlib.resources import files

from fastapi.openapi.docs import get_swagger_ui_html
from starlette.responses import HTMLResponse, Response

from skillc.core.contract.model import Contract
from skillc.core.contract.public import public_contract
from skillc.core.jsonvalue import dumps

_SCRIPT, _STYLE = "docs/swagger-ui-bundle.js", "docs/swagger-ui.css"
DOCS_FILES = (f"/{_SCRIPT}", f"/{_STYLE}")


def spec_page(contract: Contract) -> Response:
    return Response(dumps(public_contract(contract).document), media_type="application/json")


def docs_page(skill_ids: Collection[str], chosen: str | None = None) -> Response:
    """Swagger UI for one skill, below links to all. An id needs no escaping."""
    if not skill_ids:
        return HTMLResponse("<!DOCTYPE html><title>Skills</title><p>There are no skills.")
    shown = chosen if chosen in skill_ids else min(skill_ids)
    page = get_swagger_ui_html(
        openapi_url=f"specs/{shown}.json",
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
    """One of DOCS_FILES, from the package that ships Swagger UI."""
    file = files("fastapi_offline") / "static" / path.removeprefix("/docs/")
    media_type = "text/css" if path.endswith(".css") else "text/javascript"
    return Response(file.read_bytes(), 200, {"Cache-Control": "private, max-age=3600"}, media_type)
