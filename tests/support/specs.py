"""Small specs, loaded in this process."""

import pytest

from skillc.compiler.spec.load import load_spec
from skillc.core.diagnostics import DiagnosticError
from skillc.core.schema.validator import validator_for

DONE = {"204": {"description": "Done."}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def as_json(schema):
    return {"content": {"application/json": {"schema": schema}}}


def document(body=None, *, version="3.1.0", schemas=None, operation=None, **top):
    """One operation, `send`, whose request body has this schema."""
    send = {"operationId": "send", "description": "Sends a thing on.", "responses": dict(DONE)}
    if body is not None:
        send["requestBody"] = as_json(body)
    made = {
        "openapi": version,
        "info": {"title": "Demo", "version": "1"},
        "paths": {"/things": {"post": send | (operation or {})}},
    }
    if schemas:
        top["components"] = top.get("components", {}) | {"schemas": schemas}
    return made | {key.replace("_", "-"): value for key, value in top.items()}


def load(workspace, main, files=None):
    workspace.spec("demo", main)
    for name, content in (files or {}).items():
        workspace.write(f"specs/demo/{name}", content)
    return load_spec(workspace.project, "demo")


def issues(workspace, main, files=None):
    with pytest.raises(DiagnosticError) as caught:
        load(workspace, main, files)
    return caught.value.diagnostics


def accepts(spec, value):
    """Whether `send` takes this body."""
    [media] = spec.contract.operations["send"].body.content
    return validator_for(media.schema, "request").accepts(value)
