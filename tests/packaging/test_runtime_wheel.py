"""skillc-runtime, installed by itself outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest

from support.invoices import billing_service, invoice_project, new_invoice, records
from support.projects import REPOSITORY, missing

pytestmark = pytest.mark.slow


PACKAGE = REPOSITORY / "packages" / "runtime"
APPLICATION = """
import asyncio, json, sys
import httpx
from fastapi import FastAPI
from generated.create_invoice.routes import create_router
from skillc.registry.log import open_log
from skills.create_invoice import handlers

async def main():
    log, app = open_log("sqlite:///log.db"), FastAPI()
    router = create_router(handlers, identify=lambda _: ("ada", ["create_invoice"]), log=log)
    app.include_router(router)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app")
    async with app.router.lifespan_context(app):
        headers = {"Idempotency-Key": "first"}
        created = await client.post("/invoices", content=sys.argv[1], headers=JSON | headers)
        read = await client.get(f"/invoices/{created.json()['invoice_id']}")
        refused = await client.post("/invoices", json={})
        described = await client.get("/openapi.json")
    await log.aclose()
    statuses = [one.status_code for one in (created, read, refused, described)]
    print(json.dumps([statuses, read.json()]))

JSON = {"Content-Type": "application/json"}
asyncio.run(main())
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_is_small_and_serves_a_skill_with_its_effects_and_its_log(tmp_path):
    uv = shutil.which("uv") or missing("uv is not installed: run make install")
    python = tmp_path / "venv" / "bin" / "python"
    run(uv, "venv", "--no-project", "--python", sys.executable, tmp_path / "venv")
    run(uv, "build", "--wheel", "--out-dir", tmp_path / "dist", PACKAGE)
    pins = ("--constraint", REPOSITORY / "constraints.txt")
    run(uv, "pip", "install", "--python", python, *pins, *tmp_path.glob("dist/*.whl"))
    listed = json.loads(run(uv, "pip", "list", "--python", python, "--format", "json"))
    installed = {one["name"] for one in listed}
    assert len(installed) <= 25
    assert not installed & {"skillc", "jinja2", "pytest", "ruff", "schemathesis", "sqlglot"}

    with billing_service() as billing:
        project = invoice_project(tmp_path / "project", billing)
        environment = project.env | {"PYTHONPATH": ".:src"}
        command = (python, "-c", APPLICATION, json.dumps(new_invoice()))
        statuses, invoice = json.loads(run(*command, cwd=project.root, env=environment))
        assert statuses == [201, 200, 422, 200]
        assert (invoice["api_status"], billing.charges(invoice)) == ("accepted", [47288])
    project.env["SKILLC_DATABASE_URL"] = "sqlite:///log.db"
    assert sorted(record["status"] for record in records(project)) == [200, 201, 422]


def test_it_requires_nothing_that_skillc_does_not_require_in_the_same_versions():
    small, whole = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (PACKAGE, REPOSITORY)
    )
    assert set(small["dependencies"]) <= set(whole["dependencies"])
    assert small["optional-dependencies"].items() <= whole["optional-dependencies"].items()


def test_importing_models_does_not_load_the_call_pipeline():
    code = "import sys, generated.create_invoice.models; print(*sys.modules)"
    loaded = run(sys.executable, "-c", code, cwd=REPOSITORY).split()
    assert len([name for name in loaded if name.startswith("skillc")]) <= 25
    assert not {"fastapi", "skillc.core.wire.codecs", "skillc.runtime.pipeline"} & set(loaded)
