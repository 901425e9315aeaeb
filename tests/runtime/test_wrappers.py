"""The generated endpoints and wrappers: what runs, their types, and their effects in a script."""

import asyncio
import inspect
from datetime import date

import pytest

from skillc.core.errors import SkillcError
from skillc.runtime import EffectRefused, Problem
from support.projects import REPOSITORY, Workspace
from support.skills import Always, answering, client_for, content, document, generated, ref

TEXT, DAY = {"type": "string", "maxLength": 5}, {"type": "string", "format": "date"}
NOTE = {"type": "object", "required": ["text"], "properties": {"text": TEXT, "dueOn": DAY}}
PATHS = {
    "/notes": {
        "post": {
            "operationId": "add",
            "parameters": [{"name": "on", "in": "query", "schema": DAY}],
            "requestBody": {"required": True, "content": content(ref("Note"))},
            "responses": answering(ref("Note"), "201") | answering(DAY, "4XX"),
            "x-effects": ["add"],
        },
        # These names are also those of a variable in routes.py and of a type in wrappers.py.
        "get": {"operationId": "router", "responses": answering(), "x-effects": ["texts"]},
        "put": {"operationId": "date", "responses": answering(DAY), "x-timeout": 0.05},
    }
}
QUERIES = {
    "add": {
        "sql": "INSERT INTO notes VALUES (:text, :owner)",
        "params": {"text": TEXT, "owner": TEXT},
    },
    "texts": {
        "sql": "SELECT text, owner FROM notes",
        "rows": "many",
        "columns": {"text": TEXT, "owner": {"type": "string"}},
    },
}


def notes(workspace):
    workspace.write("specs/notes/schema.sql", "CREATE TABLE notes (text TEXT, owner TEXT);")
    database = {"schema": "schema.sql", "queries": QUERIES}
    spec = document(PATHS, {"Note": NOTE}, types="rich", database=database)
    return generated(workspace, "notes", spec)


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    return notes(Workspace(tmp_path_factory.mktemp("notes")))


@pytest.fixture(autouse=True)
def own_database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Handlers:
    async def add(self, request, ctx):
        await ctx.db.add(text=request.body.text, owner=ctx.user_id)
        return request.body

    async def router(self, request, ctx):
        await ctx.db.add(text="no", owner="")

    async def date(self, request, ctx):
        async with ctx.db.transaction():
            await ctx.db.add(text="late", owner="")
            await asyncio.sleep(30)


def test_lines_that_templates_add_take_effect(workspace):
    def add_line(name, before, line):
        template = (REPOSITORY / "templates" / name).read_text()
        assert before in template
        workspace.write(f"templates/{name}", template.replace(before, f"{line}\n{before}"))

    refusal = "        if 'x-closed' in request.headers: return Response(status_code=418)"
    add_line("routes.py.jinja", "        return await router.answer", refusal)
    doubled = "    {{ 'body = {\"text\": body[\"text\"] * 2}' if wrapper.name == 'add' }}\n"
    add_line("wrappers.py.jinja", "    call = SKILL", doubled)
    client = client_for(notes(workspace), Always())
    assert client.post("/notes", json={"text": "a"}, headers={"x-closed": "1"}).status_code == 418
    assert client.post("/notes", json={"text": "a"}).json() == {"text": "aa"}
    assert client.post("/notes", json={"text": "abc"}).status_code == 422


def test_each_route_has_the_generated_function_as_its_endpoint(skill):
    router = skill.routes.create_router(Always(lambda _: 1), identify=lambda _: ("ada", None))
    assert [route.name for route in router.routes] == ["add", "router", "date"]
    assert {inspect.getfile(route.endpoint) for route in router.routes} == {skill.routes.__file__}
    assert client_for(skill, Always(lambda _: 1)).get("/notes").json() == 1


def test_a_wrapper_has_only_the_arguments_of_its_operation(skill):
    def names(wrapper):
        return list(inspect.signature(wrapper).parameters)

    assert names(skill.wrappers.add) == ["handlers", "ctx", "body", "query"]
    assert names(skill.wrappers.router) == ["handlers", "ctx"]


async def test_a_wrapper_takes_models_and_parses_each_status(skill):
    ctx, day = skill.operations.Context(user_id="ada"), date(2030, 1, 2)
    note, handlers = skill.models.Note(text="a", due_on=day), Always()
    reply = await skill.wrappers.add(handlers, ctx, body=note, query=skill.models.AddQuery(on=day))
    assert (reply.body, reply.parsed) == ({"text": "a", "dueOn": "2030-01-02"}, note)
    assert handlers.request.query.on == day
    handlers.answer = lambda _: skill.operations.Add4XX(day, status=409)
    reply = await skill.wrappers.add(handlers, ctx, body={"text": "a"})
    assert (reply.status, reply.body, reply.parsed) == (409, "2030-01-02", day)
    assert (await skill.wrappers.date(Always(lambda _: day), ctx)).parsed == day
    with pytest.raises(Problem, match="/body/text"):
        await skill.wrappers.add(handlers, ctx, body=note.model_copy(update={"text": "too long"}))


async def test_a_stored_bundles_wrapper_still_runs(skill):
    """Its wrappers.py passes every argument to `SKILL.call`, by position."""
    ctx, note = skill.operations.Context(user_id="ada"), {"text": "a"}
    arguments = (note, None, {"on": "2030-01-02"}, {"Accept": "*/*"}, None, None)
    assert (await skill.operations.SKILL.call("add", Always(), ctx, *arguments)).body == note


async def test_an_open_context_has_effects_with_each_operations_limits(skill):
    async with skill.operations.Context(user_id="job") as ctx:
        await skill.wrappers.add(Handlers(), ctx, body={"text": "a"})
        with pytest.raises(Problem, match="handler_failed") as failure:
            await skill.wrappers.router(Handlers(), ctx)
        assert "x-effects" in str(failure.value.__cause__)
        with pytest.raises(Problem, match="timeout"):
            await skill.wrappers.date(Handlers(), ctx)
        with pytest.raises(RuntimeError, match="transaction"):
            async with ctx.db.transaction():
                await skill.wrappers.add(Handlers(), ctx, body={"text": "b"})
        assert [row.dump() for row in await ctx.db.texts()] == [{"text": "a", "owner": "job"}]
    with pytest.raises(EffectRefused, match="ended"):
        await ctx.db.texts()


async def test_an_open_context_keeps_to_its_scopes_and_to_read_only(skill):
    async with skill.operations.Context(user_id="job", scopes=["other"]) as ctx:
        with pytest.raises(Problem, match="forbidden"):
            await skill.wrappers.add(Handlers(), ctx, body={"text": "a"})
    async with skill.operations.Context(user_id="job", read_only=True) as ctx:
        await skill.wrappers.add(Handlers(), ctx, body={"text": "a"})
        assert await ctx.db.texts() == []


async def test_a_context_names_the_variable_that_is_missing(workspace):
    spec = document({"/a": {"get": PATHS["/notes"]["put"]}}, settings={"prefix": TEXT})
    context = generated(workspace, "plain", spec).operations.Context
    with pytest.raises(SkillcError, match="SKILL_PLAIN__PREFIX"):
        async with context(user_id="job"):
            pass
    async with context(user_id="job", settings={"prefix": "RE"}) as ctx:
        assert ctx.settings.prefix == "RE"
