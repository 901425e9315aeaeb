"""A stub tells its author what the operation is for, what it may use and what it may return."""

import ast

from support.skills import content, document, generated, ref

THING = {"type": "object", "properties": {"id": {"type": "integer"}}}
RESPONSES = {
    "200": {"description": "The thing.", "content": content(ref("Thing"))},
    "404": {"description": "There is\nnone."},
    "5XX": {"description": "", "content": content({"type": "string"})},
}
ANSWERS = """It returns one of:
- models.Thing for 200: The thing.
- operations.Find404(): There is none.
- operations.Find5XX(body: str, status: int)"""


def test_a_stub_lists_the_description_the_effects_and_the_answers(workspace):
    operation = {"operationId": "find", "summary": "Find", "description": 'Says """why""".'}
    operation |= {"responses": RESPONSES, "x-effects": ["list"]}
    queries = {name: {"sql": "DELETE FROM things WHERE id = 1"} for name in ("list", "unlisted")}
    database = {"queries": queries}
    spec = document({"/thing": {"post": operation}}, {"Thing": THING}, database=database)
    skill = generated(workspace, "stubs", spec)
    stub = ast.parse(workspace.read("src/skills/stubs/handlers.py")).body[-1]
    assert ast.get_docstring(stub).split("\n\n") == [
        "Find",
        'Says """why""".',
        "POST /thing",
        "It may use:\n- ctx.db.list_",
        ANSWERS,
    ]
    assert hasattr(skill.operations.Database, "list_")
