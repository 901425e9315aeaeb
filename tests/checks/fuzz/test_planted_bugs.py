import json
import shlex
import subprocess
from xml.etree import ElementTree

import pytest

from support.fuzzing import NUMBER, carrying, closed, document, operation
from support.projects import REPOSITORY, Workspace

pytestmark = pytest.mark.slow


COLOURS = [f"colour{number}" for number in range(40)]
ITEM = [{"name": "id", "in": "path", "required": True, "schema": NUMBER}]
MISSING = {"404": {"description": "There is none."}}
LINK = {"links": {"read": {"operationId": "read", "parameters": {"id": "$response.body#/id"}}}}
PATHS = {
    "/paint": {"post": operation("paint", body=closed(colour={"enum": COLOURS}))},
    "/double": {"post": operation("double", {"200": carrying(NUMBER)}, NUMBER)},
    "/later": {"get": operation("later")},
    "/picky": {"post": operation("picky", {"422": carrying({"type": "string"})}, NUMBER)},
    "/busy": {"get": operation("busy", {"502": {"description": "Always."}})},
    "/never": {"post": operation("never", body=NUMBER | {"maximum": 0})},
    "/items": {"post": operation("create", {"201": carrying(closed(id=NUMBER)) | LINK})},
    "/items/{id}": {"get": operation("read", {"200": carrying(NUMBER)} | MISSING, parameters=ITEM)},
}
HANDLERS = """
    from generated.buggy import operations

    async def paint(request, ctx):
        print("a handler may print")
        if request.body.colour == "colour37":
            return 1 / 0

    async def double(request, ctx):
        with open("seen.txt", "a") as seen:
            print(request.body, file=seen)
        return request.body + 1

    async def later(request, ctx):
        raise NotImplementedError

    async def picky(request, ctx):
        return operations.Picky422("not today")

    async def busy(request, ctx):
        return operations.Busy502()

    async def never(request, ctx):
        pass

    async def create(request, ctx):
        return {"id": 7}

    async def read(request, ctx):
        return operations.Read404()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("planted"))
    workspace.spec("buggy", document(PATHS))
    workspace.handlers("buggy", HANDLERS)
    workspace.run("generate")
    return workspace


@pytest.fixture(scope="module")
def run(project):
    done = project.run(
        "fuzz", "--seed", 5, "--examples", 8, "--format", "json", "--junit", "out/j.xml", expect=1
    )
    done.report = json.loads(done.stdout)
    done.seen = project.read("seen.txt")
    return done


@pytest.fixture(scope="module")
def failures(run):
    return {
        operation["name"]: operation["failures"]
        for operation in run.report["skills"][0]["operations"]
    }


def test_a_crash_on_one_enum_value_is_shown_with_its_line(failures):
    [failure] = failures["paint"]
    assert failure["message"].endswith("ZeroDivisionError at src/skills/buggy/handlers.py:7")
    assert "return 1 / 0" in failure["detail"]
    assert "colour37" in failure["request"]


def test_an_answer_that_misses_its_schema_at_one_bound(failures):
    [failure] = failures["double"]
    assert "invalid_response" in failure["message"]
    assert "must be at most 1000" in failure["detail"]
    assert failure["request"].endswith("--data-raw 1000")


@pytest.mark.parametrize(
    ("name", "checks"),
    [
        ("later", ["not_implemented"]),
        ("busy", ["not_a_server_error"]),
        ("never", ["not_reached"]),
        ("read", ["ensure_resource_availability"]),
        ("picky", []),
        ("create", []),
    ],
)
def test_each_operation_fails_for_its_own_reason(failures, name, checks):
    assert [failure["check"] for failure in failures[name]] == checks


def test_progress_and_the_seed_are_shown(run):
    assert f"seed {run.report['seed']}\n" in run.stderr
    assert "buggy: probes 8/8" in run.stderr
    assert not run.report["passed"]


def test_junit_has_a_case_for_each_operation(project, run):
    cases = ElementTree.fromstring(project.read("out/j.xml").encode()).iter("testcase")
    failed = {case.get("name"): case.findtext("failure") for case in cases}
    assert len(failed) == len(PATHS)
    assert failed["POST /picky"] is None
    assert f"--seed {run.report['seed']}" in failed["POST /paint"]


def test_the_printed_command_sends_the_same_requests(project, run, failures):
    project.write("seen.txt", "")
    command = run.report["skills"][0]["reproduce"]
    again = project.run(*shlex.split(command)[1:], expect=1)
    assert project.read("seen.txt") == run.seen
    assert again.stdout.count(command) == sum(map(len, failures.values()))


def test_the_printed_request_repeats_the_failure(project, failures):
    with project.serving() as client:
        command = failures["paint"][0]["request"].replace("8000", str(client.base_url.port))
        try:
            words = [*shlex.split(command), "--noproxy", "*"]
            done = subprocess.run(words, capture_output=True, check=True)
        except FileNotFoundError:
            pytest.skip("install curl")
    assert json.loads(done.stdout)["code"] == "handler_failed"


def test_a_mock_passes_without_the_life_cycle_checks_and_says_so(project):
    only = ["--operation", "create", "--operation", "read", "--operation", "later"]
    done = project.run("fuzz", "--mock", "--examples", 3, *only)
    assert "buggy: passed; 3 operations" in done.stdout
    assert "life-cycle checks are left out" in done.stdout


def test_a_routes_template_that_skips_validation(workspace):
    template = (REPOSITORY / "templates/routes.py.jinja").read_text()
    unchecked = "wrappers.{{ endpoint.wrapper }}"
    assert unchecked in template
    lenient = "\n\nasync def lenient(handlers, ctx, **_):  # type: ignore\n"
    lenient += "    return await wrappers.keep(handlers, ctx, body=1)\n"
    workspace.write("templates/routes.py.jinja", template.replace(unchecked, "lenient") + lenient)
    workspace.spec("lax", document({"/keep": {"post": operation("keep", body=NUMBER)}}))
    workspace.run("generate")
    done = workspace.run("fuzz", "--mock", "--examples", 3, expect=1)
    assert "did not refuse a request that the spec forbids [negative_data_rejection" in done.stdout

    workspace.spec("lax", document({"/keep": {"put": operation("keep", body=NUMBER)}}))
    assert "run `skillc generate`" in workspace.run("fuzz", "--mock", expect=1).stdout


def test_a_spec_can_set_settings_and_waive_a_life_cycle_check(workspace):
    paths = {path: PATHS[path] for path in ("/items", "/items/{id}")}
    preferred = {
        "settings": {"id": 7},
        "skip_checks": {"ensure_resource_availability": "It is slow."},
    }
    settings = {"id": {"type": "integer", "default": 0}}  # With the default, `create` is wrong.
    workspace.spec("buggy", document(paths, settings=settings, fuzz=preferred))
    workspace.handlers("buggy", HANDLERS.replace('{"id": 7}', '{"id": ctx.settings.id}'))
    workspace.run("generate")
    done = workspace.run("fuzz", "--examples", 8, "--seed", 1)
    assert "leaves out ensure_resource_availability: It is slow." in done.stdout


def test_a_handler_that_ends_the_process_is_no_pass(project):
    project.handlers(
        "buggy", HANDLERS.replace("raise NotImplementedError", "__import__('os')._exit(0)")
    )
    try:
        done = project.run("fuzz", "--operation", "later", expect=2)
    finally:
        project.handlers("buggy", HANDLERS)
    assert "ended early" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["bugy"], "did you mean 'buggy'"),
        (["--url", "http://me:hunter2@127.0.0.1:1"], "credentials go in SKILLC_TOKEN"),
        (["buggy", "--url", "http://127.0.0.1:1/staging/other/1"], "names the skill other"),
    ],
)
def test_wrong_usage_is_explained(project, arguments, said):
    done = project.run("fuzz", *arguments, expect=2)
    assert said in done.stderr
    assert "hunter2" not in done.output
