"""Small skills for the tests of fuzzing and of the pytest plug-in."""

from skillc.checks.fuzz.sandbox import NoSandboxError, checked_fork_server


def why_no_sandbox():
    try:
        with checked_fork_server():
            return ""
    except NoSandboxError as error:
        return str(error)


def carrying(schema, description="The content."):
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def closed(**properties):
    return {
        "type": "object",
        "required": list(properties),
        "additionalProperties": False,
        "properties": properties,
    }


def operation(name, responses=None, body=None, **more):
    responses = responses or {"204": {"description": "Done."}}
    request = {"requestBody": carrying(body) | {"required": True}} if body else {}
    return {"operationId": name, "responses": responses, **request, **more}


def document(paths, **skill):
    return {
        "openapi": "3.1.0",
        "info": {"title": "A skill", "version": "1"},
        "x-skill": skill,
        "paths": paths,
    }


NUMBER = {"type": "integer", "minimum": 1, "maximum": 1000}

NOTES_HANDLERS = """
    from generated.notes import operations

    async def add_note(request, ctx):
        await ctx.upstreams.mail.send(body={"text": request.body.text})
        await ctx.db.add(owner=ctx.user_id, text=request.body.text)
        return {"greeting": ctx.settings.greeting}

    async def count_notes(request, ctx):
        rows = await ctx.db.own(owner=ctx.user_id)
        if not rows:
            return operations.CountNotes404()
        return len(rows)
"""


def write_notes(workspace):
    """A correct skill with a database, an upstream and a setting."""
    text = {"type": "string", "maxLength": 20, "pattern": "^[a-z ]*$"}
    words = {"type": "string"}
    answers = {"204": {"description": "Sent."}, "429": {"description": "Too many."}}
    mail = document({"/send": {"post": operation("send", answers, closed(text=words))}})
    del mail["x-skill"]
    add = operation("addNote", {"201": carrying(closed(greeting=words))}, closed(text=text))
    count = operation("countNotes", {"200": carrying(NUMBER), "404": {"description": "None."}})
    queries = {
        "add": {
            "sql": "INSERT INTO notes (owner, text) VALUES (:owner, :text)",
            "params": {"owner": words, "text": words},
        },
        "own": {
            "sql": "SELECT text FROM notes WHERE owner = :owner",
            "params": {"owner": words},
            "rows": "many",
            "columns": {"text": words},
        },
    }
    spec = document(
        {"/notes": {"post": add, "get": count}},
        database={"schema": "schema.sql", "queries": queries},
        upstreams={"mail": {"spec": "mail.json", "operations": ["send"]}},
        settings={"greeting": {"type": "string", "default": "hello"}},
    )
    workspace.spec("notes", spec)
    workspace.write("specs/notes/mail.json", mail)
    workspace.write("specs/notes/schema.sql", "CREATE TABLE notes (owner TEXT, text TEXT);\n")
    workspace.handlers("notes", NOTES_HANDLERS)
