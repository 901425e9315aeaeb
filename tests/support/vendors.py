"""A skill with one upstream, `vendor`, called through its generated client."""

import importlib.util
import sys
from contextlib import asynccontextmanager
from itertools import count
from types import SimpleNamespace

from skillc.compiler.codegen.build import build_skill
from skillc.compiler.spec.load import load_spec
from skillc.runtime.effects.resources import Resources
from support.effects import Journal, write_skill
from support.projects import Workspace

TEXT = {"type": "string"}

_packages = count()


def answering(schema, media_type="application/json", **more):
    return {"description": "An answer.", "content": {media_type: {"schema": schema}}} | more


def vendor_spec(operations, version="3.1.0", **more):
    """`operations` maps `METHOD name` to an operation, which is served at /name."""
    paths = {}
    for key, operation in operations.items():
        method, name = key.split()
        defaults = {"operationId": name, "responses": {"200": answering({})}}
        paths[f"/{name}"] = {method.lower(): defaults | operation}
    return {"openapi": version, "info": {"title": "Vendor", "version": "1"}, "paths": paths} | more


def calling(workspace, document, **skill):
    """Writes the skill `notes`, which may call every operation of the document."""
    names = [one["operationId"] for item in document["paths"].values() for one in item.values()]
    skill["upstreams"] = {"vendor": {"spec": "vendor.json", "operations": names}}
    write_skill(workspace, skill, {"vendor.json": document})
    return load_spec(workspace.project, "notes", validate=False)


def imported_operations(workspace, spec):
    """Generates the skill, and imports its `operations` under a new package name."""
    for name, text in build_skill(workspace.project, spec).items():
        workspace.write(f"package/{name}", text.encode())
    name = f"vendor_caller_{next(_packages)}"
    found = importlib.util.spec_from_file_location(name, workspace.root / "package/__init__.py")
    sys.modules[name] = importlib.util.module_from_spec(found)
    return importlib.import_module(f"{name}.operations")


class Caller:
    def __init__(self, folder, document, **skill):
        workspace = Workspace(folder)
        spec = calling(workspace, document, **skill)
        self.operations = imported_operations(workspace, spec)
        self.models, self.contract, self._folder = self.operations.models, spec.contract, folder

    @asynccontextmanager
    async def started(self, **variables):
        """Variables are named without their prefix, as in `url=` and `app__secret=`."""
        environ = {f"SKILL_NOTES__VENDOR__{k.upper()}": str(v) for k, v in variables.items()}
        resources, journal = Resources.configured(self.contract, environ, self._folder), Journal()
        try:
            await resources.prepare()
            ctx = self.operations.Context(user_id="ada", effects=resources.session(journal))
            yield SimpleNamespace(vendor=ctx.upstreams.vendor, journal=journal, resources=resources)
        finally:
            await resources.aclose()
