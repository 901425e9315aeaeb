import json
import socket

import pytest

from support.fuzzing import carrying, document, operation, write_notes
from support.gateways import Site
from support.projects import Workspace

pytestmark = pytest.mark.slow


QUICK = ("--examples", 3, "--seed", 1, "--format", "json")


@pytest.fixture(scope="module")
def listener():
    """Stands for a production service. Nothing may connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@pytest.fixture(scope="module")
def project(tmp_path_factory, listener):
    workspace = Workspace(tmp_path_factory.mktemp("harmless"))
    write_notes(workspace)
    elsewhere = f"http://127.0.0.1:{listener.getsockname()[1]}"
    spec = json.loads(workspace.read("specs/notes/openapi.yaml"))
    post = spec["paths"]["/notes"]["post"]
    spec["servers"] = post["servers"] = [{"url": elsewhere}]
    media = post["requestBody"]["content"]["application/json"]
    media["examples"] = {"far": {"externalValue": f"{elsewhere}/example.json"}}
    workspace.spec("notes", spec)
    workspace.run("generate")
    workspace.elsewhere = elsewhere
    return workspace


def fuzzed(project, *arguments, expect=0, **variables):
    caller = Workspace(project.root, None)
    caller.env |= variables
    done = caller.run("fuzz", *QUICK, *arguments, expect=expect)
    [done.skill] = json.loads(done.stdout)["skills"]
    done.operations = {operation["name"]: operation for operation in done.skill["operations"]}
    return done


def assert_untouched(listener):
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_real_handlers_touch_nothing_that_is_configured(project, listener, tmp_path):
    done = fuzzed(
        project,
        SKILL_NOTES__MAIL__URL=project.elsewhere,
        SKILL_NOTES__DATABASE_URL=f"sqlite:///{tmp_path}/notes.db",
        SKILLC_DATABASE_URL=f"sqlite:///{tmp_path}/log.db",
        http_proxy=project.elsewhere,
    )
    added = done.operations["add_note"]
    # Some calls met an injected upstream failure, and their 502 is not held against the handler.
    assert 0 < added["succeeded"] < added["reached"]
    assert list(tmp_path.iterdir()) == []
    assert_untouched(listener)


def test_a_running_server_gets_writes_only_when_allowed(project):
    with project.serving() as client:
        url = str(client.base_url)
        careful = fuzzed(project, "--url", url)
        assert "--allow-writes" in careful.operations["add_note"]["skipped"]
        assert client.get("/skills/notes/notes").status_code == 404
        fuzzed(project, "--url", url, "--allow-writes")
        assert client.get("/skills/notes/notes").status_code == 200


def test_a_running_servers_data_stays_out_of_the_report(workspace):
    answers = {"204": {"description": "Done."}, "503": carrying({"type": "string"})}
    workspace.spec("desk", document({"/desk": {"get": operation("read", answers)}}))
    workspace.handlers(
        "desk",
        """
        from generated.desk import operations

        async def read(request, ctx):
            return operations.Read503("Ada Lovelace")
        """,
    )
    workspace.run("generate")
    with workspace.serving() as client:
        done = fuzzed(workspace, "--url", client.base_url, expect=1)
    [failure] = done.operations["read"]["failures"]
    assert failure["response"] == "503 (14 bytes, not shown)"
    assert "Lovelace" not in done.output


def test_through_a_gateway(project, listener):
    site = Site(Workspace(project.root, None))
    site.env["SKILL_NOTES__MAIL__URL"] = project.elsewhere
    site.deploy("notes")
    key, plain_key = site.key("notes", "skillc:review"), site.key("notes")
    with site.gateway(key) as client:
        root = str(client.base_url).rstrip("/")
        staged = fuzzed(project, "--url", f"{root}/staging/notes/1", SKILLC_TOKEN=key)
        assert staged.operations["add_note"]["succeeded"]
        assert client.get("/skills/notes/notes").status_code == 404

        denied = fuzzed(
            project, "--url", f"{root}/staging/notes/1", SKILLC_TOKEN=plain_key, expect=2
        )
        assert "403" in denied.skill["error"]
        assert "SKILLC_TOKEN" in fuzzed(project, "--url", root, expect=2).skill["error"]
    assert key not in staged.output
    assert plain_key not in denied.output
    assert_untouched(listener)
