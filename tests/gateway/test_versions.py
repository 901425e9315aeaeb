"""The life of a version, on PostgreSQL with Supabase's roles and on SQLite."""

import asyncio
import json
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest

from support.gateways import Site, bearer, supabase_site, write_skill
from support.projects import Workspace, eventually

pytestmark = pytest.mark.slow


NOTES = {"queries": {"clear": {"sql": "DELETE FROM notes"}}}
SKILLS = ("greet", "broken", "forged", "skillc:review")


def answering(version):
    return f"""
        import asyncio

        async def run(request, ctx):
            await asyncio.sleep(request.body or 0)
            return {version}
    """


@contextmanager
def running(site):
    for version in (1, 2):
        write_skill(site.workspace, "greet", answering(version), version=version)
        site.release("greet", approve=True)
    site.activate("greet", 1)
    for folder in ("specs", "src"):
        shutil.rmtree(site.workspace.root / folder)
    key = site.key(*SKILLS)
    with site.gateway(key) as client:
        yield SimpleNamespace(site=site, client=client, key=key)


@pytest.fixture(scope="module")
def on_postgres(tmp_path_factory, postgres):
    site = supabase_site(Workspace(tmp_path_factory.mktemp("project")), postgres)
    site.env["SKILL_BROKEN__DATABASE_URL"] = site.url
    with running(site) as setup:
        yield setup


@pytest.fixture(scope="module")
def on_sqlite(tmp_path_factory):
    with running(Site(Workspace(tmp_path_factory.mktemp("project")))) as setup:
        yield setup


@pytest.fixture(params=["on_postgres", "on_sqlite"])
def setup(request):
    return request.getfixturevalue(request.param)


def serving(client, skill="greet"):
    answer = client.post(f"/skills/{skill}/run")
    return answer.json() if answer.is_success else answer.json()["code"]


def switch(setup, version):
    setup.site.activate("greet", version)
    eventually(lambda: serving(setup.client) == version)


def reported(site, skill):
    with site.database() as db:
        rows = db.rows("SELECT skills FROM skillc_gateways")
    states = (state for row in rows for state in json.loads(row["skills"]))
    return next((state["error"] or "" for state in states if state["skill_id"] == skill), "")


def test_activate_roll_back_and_disable_with_the_source_deleted(setup):
    run, client = setup.site.workspace.run, setup.client
    assert serving(client) == 1
    assert client.post("/staging/greet/2/run").json() == 2
    run("activate", "greet", 2)
    eventually(lambda: serving(client) == 2)
    assert client.get("/specs/greet.json").json()["x-skill"]["version"] == 2
    assert setup.site.record(client.post("/skills/greet/run"))["version"] == 2
    run("rollback", "greet")
    eventually(lambda: serving(client) == 1)
    run("disable", "greet")
    eventually(lambda: serving(client) == "not_found")


def test_a_running_call_finishes_on_its_version_whose_processes_then_end(on_sqlite):
    client = on_sqlite.client
    switch(on_sqlite, 1)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(client.post, "/skills/greet/run", json=3)
        eventually(lambda: 'skillc_calls_running{skill="greet"} 1' in client.get("/metrics").text)
        switch(on_sqlite, 2)
        assert slow.result().json() == 1
    eventually(lambda: 'skillc_workers{skill="greet"} 0' in client.get("/metrics").text)
    assert serving(client) == 2


def test_the_old_version_serves_on_while_the_new_one_cannot_start(on_postgres):
    site, client = on_postgres.site, on_postgres.client
    cases = [
        ("import no_such_library", {}, "No module named 'no_such_library'"),
        ("", {"settings": {"region": {"type": "string"}}}, "SKILL_BROKEN__REGION is not set"),
        ("", {"database": NOTES}, "notes"),
    ]
    write_skill(site.workspace, "broken", answering(1))
    site.deploy("broken")
    eventually(lambda: serving(client, "broken") == 1)
    for version, (line, declared, reason) in enumerate(cases, 2):
        source = f"{answering(version)}\n        {line}"
        write_skill(site.workspace, "broken", source, version=version, **declared)
        site.deploy("broken")
        eventually(lambda reason=reason: reason in reported(site, "broken"))
        assert serving(client, "broken") == 1
    assert "notes" in site.workspace.run("status", expect=None).stdout
    assert 'skillc_start_failed{skill="broken"} 1' in client.get("/metrics").text
    assert client.get("/readyz").status_code == 200
    with site.database() as db:
        db.script("CREATE TABLE notes (text text)")
    eventually(lambda: serving(client, "broken") == 4)


def test_an_unapproved_version_and_a_changed_bundle_are_refused(on_postgres):
    """Even from somebody who can switch the database's own guards off."""
    site, client = on_postgres.site, on_postgres.client
    for version in (1, 2):
        write_skill(site.workspace, "forged", answering(version), version=version)
        bundle = site.release("forged", approve=version == 2)
    flip = "UPDATE skills SET active_flag = (version = ?) WHERE skill_id = 'forged'"
    with site.database() as db:
        db.script("SET session_replication_role = replica")
        db.rows(flip, 1)
        eventually(lambda: "is not approved" in reported(site, "forged"))
        assert serving(client, "forged") == "unavailable"
        changed = bundle.content.replace(b"return 2", b"return 3")
        db.rows("UPDATE skillc_bundles SET content = ? WHERE digest = ?", changed, bundle.digest)
        db.rows(flip, 2)
        eventually(lambda: "the bundle was changed" in reported(site, "forged"))
    for path in ("/skills/forged/run", "/staging/forged/2/run"):
        record = site.record(client.post(path))
        assert (record["skill_id"], record["status"]) == ("forged", 503)
        assert "the bundle was changed" in record["error"]["detail"]
    assert "bundle" not in client.post("/skills/forged/run").text


def test_fifty_switches_under_load_fail_no_call_on_two_gateways(on_postgres, record_property):
    site, done = on_postgres.site, threading.Event()
    statuses, delays = Counter(), []
    switch(on_postgres, 1)

    async def load(url):
        async with httpx.AsyncClient(headers=bearer(on_postgres.key), timeout=60) as client:
            while not done.is_set():
                answer = await client.post(url, json=0.1)
                statuses[answer.status_code] += 1

    async def loads():
        await asyncio.gather(*(load(url) for url in urls for _ in range(2)))

    def has_switched(client, version):
        return client.get("/specs/greet.json").json()["x-skill"]["version"] == version

    with site.gateway(on_postgres.key) as second, site.database() as db:
        clients = (on_postgres.client, second)
        urls = [client.base_url.join("/skills/greet/run") for client in clients]
        with ThreadPoolExecutor() as pool:
            loading = pool.submit(asyncio.run, loads())
            try:
                for number in range(50):
                    version = 2 - number % 2
                    if number % 4 < 2:
                        site.activate("greet", version)
                    else:
                        flip = "UPDATE skills SET active_flag = true WHERE skill_id = 'greet'"
                        db.rows(f"{flip} AND version = ?", version)
                    started = time.monotonic()
                    eventually(
                        lambda v=version: all(has_switched(client, v) for client in clients), 30
                    )
                    delays.append(time.monotonic() - started)
                    assert [serving(client) for client in clients] == [version] * 2
            finally:
                done.set()
            loading.result()
        with site.database() as db:
            assert db.value("SELECT count(*) FROM skillc_gateways") == 2
    assert statuses.keys() == {200}
    assert statuses[200] > 100
    record_property("switch_seconds", [round(seconds, 2) for seconds in sorted(delays)])


def test_the_gateway_fails_closed_and_recovers_when_the_database_restarts(on_postgres, postgres):
    client = on_postgres.client
    switch(on_postgres, 1)
    postgres.stop()
    try:
        eventually(lambda: client.get("/readyz").status_code == 503)
        refused = client.post("/skills/greet/run")
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert client.get("/healthz").status_code == 200
    finally:
        postgres.start()
    eventually(lambda: client.get("/readyz").status_code == 200)
    switch(on_postgres, 2)
    assert "Traceback" not in client.console.read_text()
