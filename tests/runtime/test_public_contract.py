"""Callers get what they need to call a skill, and nothing of how it works."""

import pytest
from openapi_spec_validator import validate

from skillc.core.contract.reader import read_contract
from skillc.core.jsonvalue import dumps
from skillc.core.tools.tool import all_tools
from support.skills import Always, answering, client_for, content, document, generated, ref

pytestmark = pytest.mark.slow


NOTE = {"x-note": "inner note"}
TEXT = {"type": "string"}


@pytest.fixture
def skill(workspace):
    workspace.write("specs/pets/inner.sql", "CREATE TABLE inner_table (inner_column TEXT);")
    workspace.write("specs/pets/rows.sql", "INSERT INTO inner_table VALUES ('inner row');")
    vendor = {"/inner": {"get": {"operationId": "innerCall", "responses": answering()}}}
    workspace.write("specs/pets/vendor.json", document(vendor))
    query = {"sql": "SELECT inner_column FROM inner_table", "rows": "many"}
    pet = {
        "type": "object",
        "$comment": "inner comment",
        "x-lint-ignore": {"closed-object": "inner reason"},
        "discriminator": {"propertyName": "kind"} | NOTE,
        "properties": {"kind": TEXT | NOTE, "x-tag": TEXT | {"x-pii": True}},
        "examples": [{"kind": "Cat", "x-tag": "kept"}],
    }
    search = {
        "operationId": "search",
        "x-effects": ["inner_query"],
        "parameters": [{"name": "q", "in": "query", "schema": TEXT | NOTE} | NOTE],
        "requestBody": {"content": content(ref("Pet"))} | NOTE,
        "responses": answering(ref("Pet")) | NOTE,
    }
    spec = document(
        {"/pets": {"post": search | NOTE} | NOTE},
        {"Pet": pet, "Cat": {"allOf": [ref("Pet")]}, "InnerColumn": TEXT},
        purpose="inner purpose",
        settings={"inner_setting": TEXT | {"default": "inner default"}},
        fuzz={"skip_checks": {"use_after_free": "inner reason"}},
        upstreams={"inner_vendor": {"spec": "vendor.json", "operations": ["innerCall"]}},
        database={
            "schema": "inner.sql",
            "seed": "rows.sql",
            "queries": {"inner_query": query | {"columns": {"inner_column": ref("InnerColumn")}}},
        },
    )
    spec["info"]["contact"] = {"name": "Pets"} | NOTE
    return generated(workspace, "pets", spec | NOTE | {"tags": [{"name": "pets"} | NOTE]})


def test_the_served_contract_is_complete_and_holds_nothing_else(workspace, skill):
    with workspace.serving("serve", "--mock") as client:
        answer = client.get("/specs/pets.json")
    assert "inner" not in answer.text.lower()
    served = answer.json()
    validate(served)
    schemas = served["components"]["schemas"]
    assert schemas.keys() == {"Pet", "Cat", "SkillcProblem"}
    assert schemas["Pet"]["properties"] == {"kind": TEXT, "x-tag": TEXT | {"x-pii": True}}
    assert schemas["Pet"]["examples"] == [{"kind": "Cat", "x-tag": "kept"}]
    assert served["x-skill"]["fuzz"]["skip_checks"].keys() == {"use_after_free"}
    assert [r.status for r in read_contract(served).operations["search"].responses] == ["200"]


def test_a_mounted_routers_page_and_the_tools(workspace, skill, monkeypatch):
    monkeypatch.chdir(workspace.root)
    page = client_for(skill, Always()).get("/openapi.json").text
    assert "pets__Pet" in page
    assert "inner" not in page.lower()
    (tool,) = all_tools(skill.operations.SKILL.contract)
    assert "inner" not in dumps(tool.definition).lower()
    assert tool.annotations["readOnlyHint"]
