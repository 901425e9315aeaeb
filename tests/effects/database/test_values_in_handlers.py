"""What a handler and its caller see of a database's values, through generated code."""

import sys

import httpx
import pytest

from skillc.checks.fuzz.results import FuzzOptions
from skillc.checks.fuzz.target import working_tree
from skillc.compiler.codegen.generate import generate
from skillc.testing import SkillClient, fuzz
from support.fuzzing import carrying, closed, document, operation

pytestmark = pytest.mark.slow


BINARY = {"type": "string", "format": "binary"}
HANDLERS = """
    async def keep(request, ctx):
        data = bytes.fromhex(request.body.hex)
        row = await ctx.db.add(name=request.body.name, size=request.body.size, bytes=data)
        assert row.missing is None
        return row.bytes.hex()
"""


def write_files(workspace, dialect="portable", size=None):
    values = {"name": {"type": "string"}, "size": {"type": "integer"}, "bytes": BINARY}
    add = {
        "sql": "INSERT INTO files VALUES (:name, :size, :bytes) RETURNING bytes, NULL AS missing",
        "params": values,
        "rows": "one",
        "columns": {"bytes": BINARY, "missing": BINARY | {"type": ["string", "null"]}},
    }
    body = closed(
        name={"type": "string", "maxLength": 20},
        size={"type": "integer"} | (size or {}),
        hex={"enum": ["", "00ff5c"]},
    )
    paths = {"/files": {"post": operation("keep", {"200": carrying({"type": "string"})}, body)}}
    database = {"dialect": dialect, "schema": "schema.sql", "queries": {"add": add}}
    workspace.spec("files", document(paths, database=database))
    table = "CREATE TABLE files (name TEXT, size INTEGER, bytes BYTEA)"
    workspace.write("specs/files/schema.sql", table)
    workspace.handlers("files", HANDLERS)
    assert generate(workspace.project).failed == []


@pytest.mark.parametrize(("dialect", "too_large"), [("portable", 2**63), ("postgres", 2**31)])
def test_bytes_are_bytes_and_an_unfit_value_gets_422(workspace, request, dialect, too_large):
    if dialect == "postgres":
        request.getfixturevalue("postgres")
    write_files(workspace, dialect)
    assert "bytes: bytes" in workspace.read("generated/files/operations.py")
    body = {"name": "a", "size": 1, "hex": "00ff5c"}
    with SkillClient("files", root=workspace.root) as client:
        assert client.post("/files", json=body).json() == "00ff5c"
        for unfit in ({"name": "a\0"}, {"size": too_large}):
            answer = client.post("/files", json=body | unfit)
            assert answer.status_code == 422
            assert "database cannot hold" in answer.json()["detail"]
        assert client.sql("SELECT bytes FROM files") == [{"bytes": b"\0\xff\\"}]


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
def test_bytes_and_the_422_cross_the_sandbox(workspace):
    write_files(workspace)
    with (
        working_tree(workspace.project, "files", FuzzOptions(sandbox=True)) as target,
        httpx.Client(headers=target.headers, trust_env=False) as client,
    ):
        good, unfit = (
            client.post(f"{target.base_url}/files", json={"name": name, "size": 1, "hex": "00ff5c"})
            for name in ("a", "\0")
        )
    assert (good.json(), unfit.status_code) == ("00ff5c", 422)
    assert "database cannot hold" in unfit.json()["detail"]


@pytest.mark.usefixtures("postgres")
def test_fuzz_accepts_the_422_for_nul_and_reports_a_column_that_is_too_narrow(workspace):
    write_files(workspace, "postgres")
    with pytest.raises(AssertionError, match=r"(?s)allows more than the table.*query add"):
        fuzz("files", root=workspace.root, examples=3, seed=1)
    write_files(workspace, size={"minimum": 0, "maximum": 9})
    fuzz("files", root=workspace.root, examples=3, seed=1)
