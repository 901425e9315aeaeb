"""A skill with rate limits and idempotent operations. Each run of a handler writes to `bank`."""

ANYTHING = {"content": {"application/json": {"schema": {}}}}
ANSWER = {"description": "Done.", **ANYTHING}
RECEIPT = {"Receipt": {"schema": {"type": "string"}}}
FORM = {"type": "object", "properties": {"file": {"type": "string", "format": "binary"}}}

HANDLERS = """
import asyncio

from skillc.runtime import BaseResponse, DatabaseUnavailable


async def pay(request, ctx):
    order = request.body
    if order.get("fail") == "early":
        raise ValueError(order)
    if order.get("fail") == "busy":
        return BaseResponse(503, ctx.call_id)
    await ctx.upstreams.bank.transfer()
    await asyncio.sleep(order.get("sleep", 0))
    if order.get("fail") == "down":
        raise DatabaseUnavailable("no connection")
    if order.get("fail") == "late":
        raise ValueError(order)
    return BaseResponse(200, {"run": ctx.call_id, "order": order}, {"Receipt": ctx.call_id})


async def upload(request, ctx):
    return b"%PDF\\n\\xff" + ctx.call_id.encode()


async def whoami(request, ctx):
    seen = {"user": ctx.user_id, "claims": dict(ctx.claims), "scopes": sorted(ctx.scopes)}
    ctx.claims["changed"] = True
    return seen


refund = pay
quote = audit = whoami
"""


def spec(**changes):
    def path(name, **more):
        return {f"/{name}": {"post": {"operationId": name, "responses": {"200": ANSWER}} | more}}

    paying = {
        "x-idempotent": True,
        "x-timeout": 60,
        "requestBody": ANYTHING,
        "responses": {"200": ANSWER | {"headers": RECEIPT}, "503": ANSWER},
    }
    uploading = {
        "x-idempotent": True,
        "requestBody": {"content": {"multipart/form-data": {"schema": FORM}}},
        "responses": {"200": {"description": "Done.", "content": {"application/pdf": {}}}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Payments", "version": "1"},
        "x-skill": {"upstreams": {"bank": {"spec": "bank.json", "operations": ["transfer"]}}},
        "paths": path("pay", **paying | changes)
        | path("refund", **paying, **{"x-rate-limit": "2/hour"})
        | path("upload", **uploading)
        | path("quote", **{"x-rate-limit": "5/hour"})
        | path("whoami")
        | path("audit", security=[{"oauth": ["audit"]}]),
        "components": {"securitySchemes": {"oauth": {"type": "http", "scheme": "bearer"}}},
    }


def write_payments(workspace):
    transfer = {"operationId": "transfer", "responses": {"204": {"description": "Done."}}}
    bank = {"openapi": "3.1.0", "info": {"title": "Bank", "version": "1"}}
    workspace.write("specs/payments/bank.json", bank | {"paths": {"/": {"post": transfer}}})
    workspace.spec("payments", spec())
    workspace.handlers("payments", HANDLERS)


def tool_call(name, arguments, **meta):
    """The keyword arguments of a POST to /mcp."""
    params = {"name": f"payments__{name}", "arguments": arguments, "_meta": meta}
    return {"json": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}}


MCP_HEADERS = {
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-11-25",
}
