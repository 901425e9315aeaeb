"""Small specs, and the changes between two of them."""

import copy

from skillc.compiler.diff import Impact
from skillc.compiler.spec.load import load_spec

STRING, INTEGER, NUMBER, NULL = ({"type": each} for each in ("string", "integer", "number", "null"))


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def obj(**properties):
    return {"type": "object", "properties": properties}


def closed(**properties):
    return obj(**properties) | {"additionalProperties": False}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def content(schema, media_type="application/json"):
    return {"content": {media_type: {"schema": schema}}}


def answer(schema=None, **more):
    return {"description": "Done", **({} if schema is None else content(schema)), **more}


def document(path="/notes", method="post", top=None, **operation):
    described = {"operationId": "addNote", "responses": {"200": answer()}} | operation
    paths = {path: {method: described}}
    return {"openapi": "3.1.0", "info": {"title": "Notes", "version": "1"}, "paths": paths} | (
        top or {}
    )


def carrying(schema, direction):
    """A spec with the schema as its request or its response. `named` in it holds components."""
    schema = copy.copy(schema)
    top = {"components": {"schemas": schema.pop("named")}} if "named" in schema else {}
    if direction == "request":
        return document(top=top, requestBody=content(schema))
    return document(top=top, responses={"200": answer(schema)})


def load(workspace, spec):
    workspace.spec("notes", spec)
    return load_spec(workspace.project, "notes", validate=False)


def verdict(changes):
    return next((each.value for each in Impact if any(c.impact is each for c in changes)), "same")
