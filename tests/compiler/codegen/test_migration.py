"""The registry row, applied with psql to a real PostgreSQL."""

import json
import subprocess

import psycopg
import pytest

from skillc.compiler.codegen.generate import generate
from support.skills import answering, document

TEXT = "größe 🙂 $skillc$ $contract$ '); DROP TABLE skills; -- \\q :name \\u0000"
BARE = """CREATE TABLE skills
(skill_id TEXT, version INT, schema JSONB, code_hash TEXT, active_flag BOOLEAN)"""


@pytest.mark.parametrize(
    "tables", [("-c", BARE), ("-f", "generated/registry.sql")], ids=["bare", "ours"]
)
def test_the_row_applies_twice_and_refuses_another_hash(workspace, postgres, postgres_url, tables):
    def psql(*arguments):
        command = [
            postgres.programs / "psql",
            postgres_url,
            "-X",
            "-v",
            "ON_ERROR_STOP=1",
            *arguments,
        ]
        return subprocess.run(
            command, cwd=workspace.root, capture_output=True, text=True, check=False
        )

    def rows():
        with psycopg.connect(postgres_url) as connection:
            columns = "skill_id, version, schema, length(code_hash), active_flag"
            return connection.execute(f"SELECT {columns} FROM skills").fetchall()

    operation = {"summary": TEXT, "description": "a\0b", "responses": answering()}
    workspace.spec("notes", document({"/": {"get": operation}}, version=3))
    generate(workspace.project)
    migration = ("-f", "generated/notes/migration.sql")
    for arguments in (tables, migration, migration):
        assert (done := psql(*arguments)).returncode == 0, done.stderr
    published = json.loads(workspace.read("generated/notes/openapi.json"))
    published["paths"]["/"]["get"]["description"] = "a\ufffdb"
    assert rows() == [("notes", 3, published, 64, False)]

    workspace.write("src/skills/notes/helper.py", "x = 1\n")
    generate(workspace.project)
    assert "another code_hash" in psql(*migration).stderr
    assert len(rows()) == 1
