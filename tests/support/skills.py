"""Small specs, generated in this process and called through their routers."""

import importlib
from types import SimpleNamespace

from fastapi import FastAPI
from fastapi.testclient import TestClient

from skillc.compiler.codegen.generate import generate
from skillc.devserver.imports import make_importable


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def content(schema, media_type="application/json"):
    return {media_type: {"schema": schema}}


def answering(schema=True, status="200"):
    return {status: {"description": "The answer.", "content": content(schema)}}


def echo(name, schema):
    """A path item whose operation takes and returns the schema."""
    body = {"required": True, "content": content(schema)}
    return {"post": {"operationId": name, "requestBody": body, "responses": answering(schema)}}


def document(paths, schemas=None, openapi="3.1.0", **skill):
    return {
        "openapi": openapi,
        "info": {"title": "Test", "version": "1"},
        "x-skill": skill,
        "paths": paths,
        "components": {"schemas": schemas or {}},
    }


def generated(workspace, skill, spec=None):
    """The skill's generated modules."""
    if spec:
        workspace.write(f"specs/{skill}/openapi.json", spec)
    report = generate(workspace.project, [skill])
    assert not report.failed, [each for each in report.diagnostics if each.fails]
    make_importable(workspace.project)
    names = ("models", "operations", "wrappers", "routes")
    return SimpleNamespace(**{n: importlib.import_module(f"generated.{skill}.{n}") for n in names})


class Always:
    """Handlers that all do the same."""

    def __init__(self, answer=lambda request: request.body):
        self.answer = answer
        self.request = None

    def __getattr__(self, name):
        async def handler(request, ctx):
            self.request = request
            return self.answer(request)

        return handler


def client_for(skill, handlers):
    app = FastAPI()
    app.include_router(skill.routes.create_router(handlers, identify=lambda _: ("ada", None)))
    return TestClient(app)


def issues(response):
    assert response.status_code == 422, response.text
    return [(each["location"], each["rule"]) for each in response.json()["errors"]]
