"""`skillc new --table`."""

from pathlib import Path
from urllib.parse import quote

import pytest

from skillc.compiler.codegen.generate import generate
from skillc.compiler.scaffold.files import init_project
from skillc.core.errors import SkillcError
from skillc.effects.database.compiler.scaffold import new_table_skill
from skillc.testing import SkillClient
from support.manual import blocks
from support.projects import Workspace

pytestmark = pytest.mark.slow

TABLES = Path(__file__).with_name("tables.sql").read_text(encoding="utf-8")
GUIDE = Path(__file__).parents[3] / "docs/how-to/first-database-skill.md"
ADA, BOB = (f"00000000-0000-4000-8000-00000000000{n}" for n in (1, 2))
SKILLS = {
    "crm": ("contacts", None),
    "me": ("profiles", None),
    "lines": ('shop."Order Lines"', "user"),
    "tree": ("models", None),
    "counters": ("public.counters", None),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory, postgres):
    workspace = Workspace(tmp_path_factory.mktemp("tables"), None)
    init_project(workspace.root)
    folder = workspace.write("supabase/migrations/20260101000000_tables.sql", TABLES).parent
    for skill, (table, owner) in SKILLS.items():
        new_table_skill(workspace.project, skill, table, folder, owner)
    assert generate(workspace.project).failed == []
    return workspace


def test_the_skill_of_the_guide_passes_fuzzing_on_sqlite(workspace):
    schema, commands, *_ = blocks(GUIDE)
    workspace.write(schema.title, schema.text)
    for line in (*commands.text.splitlines()[:2], "skillc fuzz --examples 5"):
        workspace.run(*line.split()[1:])
    assert "dialect: portable" in workspace.read("specs/todo/openapi.yaml")


def test_every_kind_of_table_gives_strict_and_well_typed_code(made):
    made.run("check", *(f"--skip={stage}" for stage in ("generated", "scan", "tests", "fuzz")))


def test_what_is_left_out_gets_its_default_and_then_stays(made):
    with SkillClient("crm", root=made.root, user=ADA) as client:
        row = client.post("/contacts", json={"name": "Ada", "email": "a@example.com"}).json()
        defaults = {"mood": "calm", "nickname": "none", "calls": 0, "tags": [], "extra": {}}
        assert row == row | defaults | {"shout": "ADA", "score": None}
        assert (
            client.post("/contacts", json={"name": "B", "nickname": None}).json()["nickname"]
            is None
        )
        changes = {
            "nickname": None,
            "calls": 2**40,
            "extra": ["42"],
            "photo": "AP8=",
            "tags": ["a"],
        }
        changed = client.patch(f"/contacts/{row['id']}", json=changes).json()
        assert changed["updated_at"] != row["updated_at"]
        assert changed == row | changes | {"updated_at": changed["updated_at"]}
        for breach in (
            {"name": ""},
            {"name": "C", "visits": 0},
            {"name": "C", "email": row["email"]},
        ):
            assert client.post("/contacts", json=breach).status_code == 409
        for refused in ("user_id", "id", "shout", "created_at"):
            body = {"name": "C", refused: row.get(refused, BOB)}
            assert client.post("/contacts", json=body).status_code == 422


def test_another_user_finds_nothing(made):
    with SkillClient("crm", root=made.root, user=ADA) as client:
        path = "/contacts/" + client.post("/contacts", json={"name": "Ada"}).json()["id"]
        client.act_as(BOB)
        answers = client.get(path), client.patch(path, json={"name": "B"}), client.delete(path)
        assert [one.status_code for one in answers] == [404] * 3
        assert client.get("/contacts").json() == {"items": [], "next_cursor": None}
        client.act_as(ADA)
        assert client.get(path).json()["name"] == "Ada"
        assert (client.delete(path).status_code, client.get(path).status_code) == (204, 404)


def test_pages_follow_a_key_of_several_columns_with_odd_names(made):
    keys = [(1, "a b"), (1, "b/c"), (2, "a"), (2, "ü")]
    odd = {"class": "x", "limit": 3, "Größe: {x}": "L", "model_config": "m", "copy": True}
    with SkillClient("lines", root=made.root) as client:
        for order, sku in reversed(keys):
            client.post("/order_lines", json={"orderId": order, "sku": sku})
        changed = client.patch(f"/order_lines/1/{quote('b/c', safe='')}", json=odd).json()
        assert changed == odd | {"orderId": 1, "sku": "b/c", "yes": True}
        first = client.get("/order_lines?limit=2").json()
        last = client.get(f"/order_lines?limit=2&cursor={first['next_cursor']}").json()
        assert [(one["orderId"], one["sku"]) for one in first["items"] + last["items"]] == keys
        assert last["next_cursor"] is None
        assert client.get("/order_lines?cursor=e30=").status_code == 400


def test_a_table_whose_key_is_the_owner_has_one_row_for_each_user(made):
    with SkillClient("me", root=made.root, user=ADA) as client:
        assert [client.post("/profiles", json={}).status_code for _ in "12"] == [201, 409]
        client.patch("/profiles", json={"bio": "Hi"})
        assert client.get("/profiles").json() == {"bio": "Hi"}


def test_a_foreign_key_gives_conflicts(made):
    with SkillClient("tree", root=made.root) as client:
        parent = client.post("/models", json={}).json()["id"]
        assert client.post("/models", json={"parent": parent + 9}).status_code == 409
        assert client.post("/models", json={"parent": parent}).status_code == 201
        assert client.delete(f"/models/{parent}").json()["code"] == "foreign_key"


@pytest.mark.parametrize(
    ("table", "owner", "message"),
    [
        ("contact", None, "no table contact; did you mean 'contacts'"),
        ("contacts", "usr_id", "no column usr_id; did you mean 'user_id'"),
        ("contacts", "born", "cannot hold the caller's user id"),
        ("names", None, "is a view"),
        ("events", None, "no primary key"),
        ("secrets", None, "has row-level security"),
        ("shares", None, "--owner giver or --owner taker"),
        ("shapes", None, "shapes.outline needs a value"),
    ],
)
def test_a_table_that_does_not_fit_is_explained(workspace, table, owner, message):
    with pytest.raises(SkillcError, match=message):
        new_table_skill(workspace.project, "new", table, workspace.write("t.sql", TABLES), owner)
    assert not (workspace.root / "specs").exists()
