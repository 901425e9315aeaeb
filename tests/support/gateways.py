"""Releases skills into a registry and runs gateways on it.

    site = Site(workspace)                  # SQLite; or Site(workspace, postgres_url)
    site.deploy("create_invoice")           # release, approve and activate
    with site.gateway(site.key("create_invoice")) as client:
        client.post("/skills/create_invoice/invoices", json=...)

Releasing happens in this process and skips lint and the scanners, which is quick and lets the
sandbox's tests release what `skillc release` would refuse.
"""

import json
import shutil
from contextlib import contextmanager

from skillc.checks.release.bundling import build_bundle
from skillc.compiler.spec.load import load_spec
from skillc.registry import keys, location
from skillc.registry.releases import versions
from support.projects import REPOSITORY, Workspace, eventually
from support.registries import new_supabase


class Site:
    def __init__(self, workspace, url=None):
        self.workspace = workspace
        self.url = url or f"sqlite:///{workspace.root}/.skillc/registry.db"
        workspace.env["SKILLC_DATABASE_URL"] = self.url
        self.env = {}
        """More variables for the gateway, such as a skill's settings."""

    def database(self):
        return location.opened(self.url)

    def copy_example(self, skill):
        """One of this repository's own skills."""
        for folder in ("specs", "src/skills"):
            shutil.copytree(REPOSITORY / folder / skill, self.workspace.root / folder / skill)

    def release(self, skill, approve=False):
        project = self.workspace.project
        bundle = build_bundle(project, load_spec(project, skill, validate=False))
        with self.database() as db:
            versions.store(db, bundle, "tester")
            if approve:
                versions.approve(db, bundle, "reviewer")
        return bundle

    def activate(self, skill, version):
        with self.database() as db:
            versions.activate(db, skill, version, "operator")

    def deploy(self, skill):
        bundle = self.release(skill, approve=True)
        self.activate(skill, bundle.version)
        return bundle

    def key(self, *scopes, user="tester"):
        with self.database() as db:
            return keys.create(db, user, scopes)

    @contextmanager
    def gateway(self, key=None, *flags):
        """A client that sends `key`. The gateway runs in a folder without any source."""
        empty = Workspace(self.workspace.root.parent / f"{self.workspace.root.name}-run", None)
        empty.root.mkdir(exist_ok=True)
        empty.env = self.workspace.env | self.env
        with empty.serving("gateway", *flags) as client:
            eventually(lambda: client.get("/readyz").status_code == 200)
            if key:
                client.headers.update(bearer(key))
            yield client

    def record(self, response):
        """What the log has of the call that `response` answers."""
        with self.database() as db:
            call_id = response.headers["x-call-id"]
            [row] = db.rows("SELECT * FROM skillc_calls WHERE call_id = ?", call_id)
        documents = ("input", "output", "error", "actions")
        return row | {name: json.loads(row[name] or "null") for name in documents}


def supabase_site(workspace, postgres):
    """A registry beside Supabase's roles, whose gateways have only the documented privileges."""
    site = Site(workspace, new_supabase(postgres))
    role = f"gateway_{site.url.rpartition('/')[2]}"
    with site.database() as db:
        db.script(f"CREATE ROLE {role} LOGIN PASSWORD 'gateway'")
        db.rows("SELECT skillc_grant_gateway(?)", role)
    site.env["SKILLC_DATABASE_URL"] = f"postgresql://{role}:gateway@{site.url.partition('@')[2]}"
    site.env["SKILLC_SUBJECT_KEY"] = "made up for these tests"
    return site


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def write_skill(workspace, skill, handlers, *, version=1, timeout=60, **declared):
    """A skill with one operation, `run`: POST /run, from any JSON to any JSON."""
    anything = {"content": {"application/json": {"schema": {}}}}
    operation = {
        "operationId": "run",
        "x-timeout": timeout,
        "requestBody": anything,
        "responses": {"200": {"description": "The result.", **anything}},
    }
    spec = {
        "openapi": "3.1.0",
        "info": {"title": skill, "version": "1"},
        "x-skill": {"version": version, **declared},
        "paths": {"/run": {"post": operation}},
    }
    workspace.spec(skill, spec)
    workspace.handlers(skill, handlers)
