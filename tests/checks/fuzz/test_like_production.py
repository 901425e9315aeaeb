"""Seeded rows and the sandbox let `check` find what would fail on a gateway."""

import sys
from datetime import date
from random import Random
from uuid import UUID

import httpx
import pytest

from skillc.checks import check as checking
from skillc.checks.check import CheckOptions, Stages
from skillc.checks.fuzz.results import FuzzOptions, SkillReport
from skillc.checks.fuzz.seeded import SeedRow, seeded_arguments
from skillc.checks.fuzz.target import working_tree
from skillc.compiler.codegen.generate import generate
from skillc.compiler.spec.load import load_spec
from skillc.core.errors import SkillcError
from skillc.core.samples import sample_arguments
from skillc.testing import SkillClient
from support.fuzzing import closed, document, operation

pytestmark = pytest.mark.slow


KEY = {"type": "string", "pattern": "^[a-z0-9]{12}$"}
ANSWERS = {"204": {"description": "Done."}, "404": {"description": "None."}}
SCHEMA = "CREATE TABLE orders (id TEXT PRIMARY KEY, owner TEXT NOT NULL);"
SEED = "BEGIN;\nINSERT INTO orders VALUES ('k3f9q0x7m2ab', 'ann; 100%'); COMMIT"
HANDLERS = """
    import tempfile
    from generated.shop import operations

    async def cancel(request, ctx):
        return None if await ctx.db.remove(id=request.path.ref) else operations.Cancel404()

    async def refund(request, ctx):
        if not await ctx.db.remove(id=request.path.ref):
            return operations.Refund404()
        if request.body == 1000:
            raise ZeroDivisionError

    async def never(request, ctx):
        return operations.Never404()

    async def export(request, ctx):
        tempfile.TemporaryFile().close()
"""


def write_shop(workspace, seed=SEED, dialect="portable"):
    ref = [{"name": "ref", "in": "path", "required": True, "schema": KEY}]
    remove = {
        "sql": "DELETE FROM orders WHERE id = :id AND owner = :owner",
        "params": {"id": KEY, "owner": {"type": "string", "x-from": "user_id"}},
    }
    amount = {"type": "integer", "minimum": 1, "maximum": 1000}
    paths = {
        "/cancel/{ref}": {"post": operation("cancel", ANSWERS, parameters=ref)},
        "/refund/{ref}": {"post": operation("refund", ANSWERS, amount, parameters=ref)},
        "/never": {"post": operation("never", ANSWERS)},
        "/export": {"post": operation("export")},
    }
    files = {"schema": "schema.sql", "seed": "seed.sql", "dialect": dialect}
    workspace.spec("shop", document(paths, database=files | {"queries": {"remove": remove}}))
    workspace.write("specs/shop/schema.sql", SCHEMA)
    workspace.write("specs/shop/seed.sql", seed)
    workspace.handlers("shop", HANDLERS)
    assert generate(workspace.project).failed == []


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
def test_check_reaches_rows_runs_in_the_sandbox_and_names_what_never_succeeded(workspace):
    """The one row is another user's, and `cancel` uses it up before `refund` has its turn."""
    write_shop(workspace)
    outcome = Stages(workspace.project, CheckOptions()).fuzz()
    found = {one.message.split()[1].rstrip(":"): one for one in outcome.diagnostics}
    assert set(found) == {"/refund/{ref}", "/never", "/export"}
    assert "ZeroDivisionError" in found["/refund/{ref}"].message
    assert "temp_bytes" in found["/export"].message and "--sandbox" in found["/export"].hint
    assert (found["/never"].rule, found["/never"].fails) == ("fuzz-never-succeeded", False)


def test_check_says_when_the_sandbox_is_not_available(workspace, monkeypatch):
    write_shop(workspace)
    with monkeypatch.context() as patched:
        patched.setattr("skillc.checks.fuzz.sandbox.sys", type("sys", (), {"platform": "darwin"}))
        with working_tree(workspace.project, "shop", FuzzOptions(sandbox=True)) as target:
            report = SkillReport("shop", "", no_sandbox_because=target.no_sandbox_because)
    monkeypatch.setattr(checking, "fuzz_each", lambda *_: [report])
    outcome = Stages(workspace.project, CheckOptions()).fuzz()
    [warning] = outcome.diagnostics
    assert "it needs Linux" in warning.message and "not in the sandbox" in outcome.summary


@pytest.mark.usefixtures("postgres")
def test_a_scratch_postgres_is_seeded_and_restored(workspace):
    write_shop(workspace, dialect="postgres")
    with working_tree(workspace.project, "shop", FuzzOptions()) as target:
        [row] = target.seed_data.rows
        with httpx.Client(headers=target.seed_data.caller_of(row), trust_env=False) as client:
            url = f"{target.base_url}/cancel/{row.values['id']}"
            assert [client.post(url).status_code for _ in range(2)] == [204, 404]
            target.seed_data.restore()
            assert client.post(url).status_code == 204


def test_a_seed_that_fails_says_why(workspace):
    write_shop(workspace, "INSERT INTO absent VALUES (1);")
    with pytest.raises(SkillcError, match=r"database\.seed failed: no such table: absent"):
        SkillClient("shop", root=workspace.root)


def test_values_go_where_their_names_and_schemas_fit(workspace):
    uuid, day = {"type": "string", "format": "uuid"}, {"type": "string", "format": "date"}
    line = closed(productId={"type": "string", "pattern": "^[0-9]+$"})
    body = closed(companyId=uuid, due=day, lines={"type": "array", "minItems": 1, "items": line})
    workspace.spec("shop", document({"/a": {"post": operation("a", body=body)}}))
    contract = load_spec(workspace.project, "shop").contract
    rows = [
        SeedRow.of("companies", {"id": UUID(int=7), "due": date(2030, 1, 2), "logo": b"x"}),
        SeedRow.of("products", {"id": 42}),
    ]
    samples = [sample_arguments(contract, contract.operations["a"], Random(0))]
    bodies = [
        a.body for a, _ in seeded_arguments(contract, contract.operations["a"], samples, rows)
    ]
    wanted = {"companyId": str(UUID(int=7)), "due": "2030-01-02", "lines": [{"productId": "42"}]}
    assert wanted in [body | {"lines": body["lines"][:1]} for body in bodies]
