"""A skill that shows what reaches it, and the clients that agents use."""

import json
from contextlib import contextmanager

from support.gateways import Site
from support.invoices import billing_service, invoice_project
from support.mailpit import running_mailpit

TRAP = "={{ $env.SECRET }} --- <b>`x`</b> '\"\\"
TEXT = {"type": "string"}


def json_of(schema):
    return {"content": {"application/json": {"schema": schema}}}


def probe_spec(version=1):
    def operation(name, reply=None, **more):
        responses = {"200": {"description": "Done.", **json_of(reply or {"type": "object"})}}
        return {"operationId": name, "responses": responses, **more}

    def parameter(name, place, schema=TEXT, **more):
        return {"name": name, "in": place, "schema": schema, "required": place == "path", **more}

    texts = {"type": "array", "items": TEXT}
    members = {
        "id": {"type": "integer", "minimum": 1},
        "amount": {"type": "number", "multipleOf": 0.01},
        "note": {"type": ["string", "null"], "default": TRAP, "description": TRAP},
        "mode": {"enum": [TRAP, "plain"]},
        "urgent": {"type": "boolean"},
        "extra": {"type": "object"},
    }
    thing = {"type": "object", "properties": members, "required": ["id"]}
    parameters = [
        parameter("id", "path"),
        parameter("id", "query"),
        parameter("tags", "query", texts),
        parameter("pipes", "query", texts, style="pipeDelimited", explode=False),
        parameter(
            "filter",
            "query",
            {"type": "object", "properties": {"a": TEXT}},
            style="deepObject",
            explode=True,
        ),
        parameter(TRAP, "query"),
        parameter("X-Trace", "header"),
        parameter("session", "cookie"),
    ]
    echo = operation(
        "echo",
        {"type": "object", "properties": {"body": thing}},
        summary=TRAP,
        description=TRAP,
        parameters=parameters,
        requestBody={"required": True, **json_of(thing | {"additionalProperties": False})},
    )
    echo["responses"]["409"] = {"description": "Taken.", **json_of({"type": "object"})}
    upload = {"required": True, "content": {"application/octet-stream": {}}}
    paths = {
        "/things/{id}": {"post": echo},
        "/version": {"get": operation("version", {"type": "integer"})},
        "/upload": {"put": operation("upload", requestBody=upload)},
        "/hidden": {"get": operation("hidden", **{"x-agent": False})},
        "/admin": {
            "delete": {
                **operation("admin", security=[{"key": ["admin"]}]),
                "responses": {"204": {"description": "Gone."}},
            }
        },
    }
    if version > 1:
        paths["/added"] = {"get": operation("added")}
    return {
        "openapi": "3.1.0",
        "info": {"title": TRAP, "version": "1", "description": TRAP},
        "x-skill": {
            "version": version,
            "strict": False,
            "limits": {"body_bytes": 2000, "depth": 5},
        },
        "paths": paths,
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


HANDLERS = """
    from generated.probe.operations import Echo409
    from skillc.runtime.models.plain import to_plain

    print("printed on import")

    async def echo(request, ctx):
        print("printed in a call")
        if request.body.id == 409:
            return Echo409({"why": "taken"})
        places = ("body", "path", "query", "headers", "cookies")
        return {place: to_plain(getattr(request, place)) for place in places}

    async def version(request, ctx):
        return VERSION

    async def upload(request, ctx):
        return {"bytes": list(request.body)}

    async def hidden(request, ctx):
        return {"reached": True}

    async def admin(request, ctx):
        return None

    async def added(request, ctx):
        return {}
"""


def write_probe(workspace, version=1):
    workspace.spec("probe", probe_spec(version))
    workspace.handlers("probe", HANDLERS.replace("VERSION", str(version)))


@contextmanager
def deployment(root, skills=("create_invoice", "email_test", "probe")):
    """A site whose `client` talks to a gateway with these skills, at `address`."""
    with billing_service() as billing, running_mailpit(root) as mailpit:
        site = Site(invoice_project(root, billing))
        site.billing, site.mailpit, site.skills = billing, mailpit, skills
        site.workspace.env["SKILL_EMAIL_TEST__MAILPIT__URL"] = mailpit.url
        site.copy_example("email_test")
        write_probe(site.workspace)
        for skill in skills:
            site.deploy(skill)
        with site.gateway() as site.client:
            site.address = str(site.client.base_url)
            yield site


def logged(site, user):
    """The user's calls so far, as operations with their statuses."""
    with site.database() as db:
        rows = db.rows("SELECT * FROM skillc_calls WHERE user_id = ? ORDER BY time", user)
    return [(row["operation"], row["status"]) for row in rows]


def text_of(result):
    return json.loads(result.content[0].text)
