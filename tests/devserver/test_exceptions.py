"""A developer sees an exception's message and traceback. Callers and the log do not."""

import json

import pytest

from skillc.compiler.codegen.generate import generate
from skillc.testing import SkillClient
from support.fuzzing import document, operation, why_no_sandbox
from support.projects import Workspace

pytestmark = pytest.mark.slow

TARIFFS = """\
async def price(request, ctx):
    try:
        {}["Quedlin" + "burg"]
    except KeyError as error:
        raise LookupError("no tariff for " + error.args[0] + "\\x1b[2J") from error
"""
QUOTES = """\
async def quote(request, ctx):
    await ctx.skills.tariffs.price()
"""
SHOWN = [
    "skills/tariffs/handlers.py:3 in price",
    "KeyError: 'Quedlinburg'",
    'raise LookupError("no tariff for "',
    "LookupError: no tariff for Quedlinburg\\x1b[2J",
]


def missing_from(output):
    return [text for text in SHOWN if text not in output]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("exceptions"))
    workspace.spec("tariffs", document({"/price": {"get": operation("price")}}))
    paths = {"/quote": {"get": operation("quote")}}
    workspace.spec("quotes", document(paths, skills={"tariffs": ["price"]}))
    workspace.handlers("tariffs", TARIFFS)
    workspace.handlers("quotes", QUOTES)
    assert not generate(workspace.project).failed
    return workspace


def test_serve_prints_it(shop):
    with shop.serving() as client:
        answer = client.get("/skills/tariffs/price")
    assert answer.status_code == 500
    assert "Quedlinburg" not in answer.text + shop.run("logs", "--format", "json").stdout
    assert missing_from(client.console.read_text()) == []


def test_the_test_client_prints_it_for_a_called_skill_too(shop, capsys):
    with SkillClient("quotes", root=shop.root) as client:
        assert "Quedlinburg" not in client.get("/quote").text + repr(client.records)
    assert missing_from(capsys.readouterr().err) == []


def test_check_shows_it_from_the_sandbox_and_names_the_handler_that_failed(shop):
    if reason := why_no_sandbox():
        pytest.skip(reason)
    skips = [f"--skip={stage}" for stage in ("lint", "generated", "diff", "types", "scan", "tests")]
    report = json.loads(shop.run("check", "--format", "json", *skips, expect=1).stdout)
    found = {one["skill"]: one for one in report["diagnostics"] if one["severity"] == "error"}
    assert "because tariffs.price failed: LookupError" in found["quotes"]["message"]
    for skill, path in (("tariffs", "price"), ("quotes", "quote")):
        assert found[skill]["file"] == "src/skills/tariffs/handlers.py"
        assert missing_from(found[skill]["details"].replace("\x1b", "\\x1b")) == []
        assert f"/skills/{skill}/{path}" in found[skill]["details"]
