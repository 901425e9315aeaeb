"""Work that a handler leaves to a task is reported with its line."""

import json

import pytest

from skillc.compiler.codegen.generate import generate
from support.fuzzing import document, operation, why_no_sandbox

pytestmark = pytest.mark.slow


HANDLERS = """\
import asyncio

async def later(ctx):
    await asyncio.sleep(0.01)
    await ctx.db.add()

async def fail():
    raise ValueError

async def left(request, ctx):
    asyncio.create_task(later(ctx))

async def gathered(request, ctx):
    try:
        await asyncio.gather(fail(), asyncio.sleep(5))
    except ValueError:
        pass

async def awaited(request, ctx):
    await asyncio.gather(later(ctx), asyncio.wait_for(later(ctx), 5))

async def cancelled(request, ctx):
    asyncio.create_task(later(ctx)).cancel()
"""


@pytest.mark.parametrize("in_sandbox", [False, True])
def test_fuzz_fails_with_the_line_of_each_task_that_is_left_running(workspace, in_sandbox):
    if in_sandbox and (reason := why_no_sandbox()):
        pytest.skip(reason)
    names = ("left", "gathered", "awaited", "cancelled")
    database = {"schema": "schema.sql", "queries": {"add": {"sql": "INSERT INTO t VALUES (1)"}}}
    paths = {f"/{name}": {"post": operation(name)} for name in names}
    workspace.spec("jobs", document(paths, database=database))
    workspace.write("specs/jobs/schema.sql", "CREATE TABLE t (n INTEGER);")
    workspace.handlers("jobs", HANDLERS)
    generate(workspace.project, ["jobs"])
    flags = ["--examples", "1", "--format", "json", *["--sandbox"] * in_sandbox]
    (report,) = json.loads(workspace.run("fuzz", *flags, expect=1).stdout)["skills"]
    found = {
        (one["name"], failure["check"], failure["message"].rpartition("skills/")[2])
        for one in report["operations"]
        for failure in one["failures"]
    }
    assert found == {
        ("left", "abandoned_task", "jobs/handlers.py:11"),
        ("gathered", "abandoned_task", "jobs/handlers.py:15"),
    }
