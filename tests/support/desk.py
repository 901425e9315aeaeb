"""A skill with every kind of input that a form has to offer."""

from support.gateways import Site
from support.projects import Workspace

TEXT = {"type": "string", "maxLength": 50}
FILE = {"type": "string", "format": "binary"}
PDF = {"type": "string", "contentMediaType": "application/pdf"}
NODE = {"$ref": "#/components/schemas/Node"}
MAX_BYTES = 18 * 1024 * 1024
HANDLERS = """
import asyncio

async def find(request, ctx):
    return {"said": f"{request.path.name} {request.query.ids} {request.query.word!r}"}

async def upload(request, ctx):
    scan = request.form.scan.content
    return {"said": f"{request.form.title} {scan[:20]} of {len(scan)} bytes"}

async def attach(request, ctx):
    form = request.form
    pages = [page.content.decode() for page in form.pages]
    return {"said": f"{pages} {form.photo and form.photo.filename} {form.cover} {form.tags}"}

async def note(request, ctx):
    return {"said": repr(request.body)}

async def tree(request, ctx):
    return {"said": "tree"}

async def send_letter(request, ctx):
    await asyncio.sleep(0.5)
    return {"said": "posted"}
"""


def _operation(name, media_type=None, schema=None, encoding=None, **more):
    answer = {"description": "What came.", "content": {"application/json": {"schema": {}}}}
    media = {"schema": schema} | ({"encoding": encoding} if encoding else {})
    body = {"requestBody": {"required": True, "content": {media_type: media}}}
    return {"operationId": name, "responses": {"200": answer}, **(body if schema else {}), **more}


def desk_site(folder):
    """Version 1 of `desk` is active."""
    site = Site(Workspace(folder))
    words = {"type": ["string", "array"], "items": TEXT, "maxLength": 50}
    parameters = [
        {"name": "name", "in": "path", "required": True, "schema": TEXT},
        {"name": "ids", "in": "query", "schema": {"type": "array", "items": {"type": "integer"}}},
        {"name": "word", "in": "query", "schema": words, "description": "<i>Any</i> word."},
    ]
    scan = {"type": "object", "required": ["title", "scan"]}
    scan["properties"] = {"title": TEXT | {"examples": ["Receipt"]}, "scan": FILE}
    attachments = {"type": "object", "required": ["pages"]}
    attachments["properties"] = {
        "pages": {"type": "array", "items": PDF},
        "photo": {"type": "string"},
        "cover": PDF,
        "tags": {"type": "array", "items": TEXT},
    }
    photo = {"photo": {"contentType": "image/png"}}
    paths = {
        "/people/{name}": {"get": _operation("find", parameters=parameters)},
        "/scans": {"post": _operation("upload", "multipart/form-data", scan)},
        "/attachments": {"post": _operation("attach", "multipart/form-data", attachments, photo)},
        "/notes": {"post": _operation("note", "text/plain", TEXT)},
        "/trees": {"post": _operation("tree", "application/json", NODE)},
        "/letters": {"post": _operation("sendLetter", "application/json", {"type": "object"})},
    }
    node = {"type": "object", "properties": {"children": {"type": "array", "items": NODE}}}
    spec = {
        "openapi": "3.1.0",
        "info": {"title": "Desk", "version": "1"},
        "x-skill": {"version": 1, "limits": {"body_bytes": MAX_BYTES}},
        "paths": paths,
        "components": {"schemas": {"Node": node}},
    }
    site.workspace.spec("desk", spec)
    site.workspace.handlers("desk", HANDLERS)
    site.deploy("desk")
    return site
