"""A skill as a workflow that needs only n8n's built-in nodes."""

import hashlib

from skillc.compiler.export.n8n_node import (
    as_html,
    as_json_text,
    identifiers,
    is_inert,
    operation_keys,
    url_path,
)
from skillc.core.contract.model import Contract, essence
from skillc.core.jsonvalue import ABSENT, Json
from skillc.core.tools.tool import Tool, example_request
from skillc.core.wire.codecs import JSON, codec_for
from skillc.core.wire.media import concrete
from skillc.core.wire.messages import Arguments

# The workflow only names the credential. The key itself stays in n8n.
_CREDENTIALS = {"httpHeaderAuth": {"id": "skillcGatewayKey", "name": "skillc gateway key"}}
_LISTED_METHODS = ("DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT")
"""The HTTP Request node offers these. Any other is written as an expression."""
_ANSWER_AS_DATA = {"neverError": True, "fullResponse": True}
_UNKNOWN = {"errorMessage": "Request is deactivated, or names no operation of this skill."}
_DEACTIVATED = {
    "disabled": True,
    "notes": "This example writes. Put in real values, then activate the node.",
    "notesInFlow": True,
}
_COLUMN, _ROW = 240, 160


def workflow(contract: Contract, url: str) -> Json:
    """Each item names an operation and holds its `path`, `query`, `headers` and `body`."""
    tools = operation_keys(contract)
    calls = [_request(key, tool, row) for row, (key, tool) in enumerate(tools.items())]
    nodes = [
        _node("Start", "manualTrigger", 1, (0, 0), {}),
        _example_node(tools),
        _node("Gateway", "set", 3.4, (2, 0), _gateway(url)),
        _node("Operation", "switch", 3.2, (3, 0), _switch(list(tools))),
        *calls,
        _node("Accepted?", "if", 2.2, (5, 0), _condition("statusCode", "number", "lt", 400)),
        _node("Accepted", "noOp", 1, (6, 0), {}),
        _node("Refused", "noOp", 1, (6, 1), {}),
        _node("No such operation", "stopAndError", 1, (4, len(calls)), _UNKNOWN),
    ]
    outputs = {
        "Start": ["Request"],
        "Request": ["Gateway"],
        "Gateway": ["Operation"],
        "Operation": [*(call["name"] for call in calls), "No such operation"],
        **{call["name"]: ["Accepted?"] for call in calls},
        "Accepted?": ["Accepted", "Refused"],
    }
    return {
        "id": "skillc" + hashlib.sha256(contract.skill_id.encode()).hexdigest()[:10],
        "name": f"skillc: {contract.skill_id}"[:128],
        "active": False,
        "nodes": nodes,
        "connections": {
            source: {"main": [[{"node": target, "type": "main", "index": 0}] for target in targets]}
            for source, targets in outputs.items()
        },
        "settings": {"executionOrder": "v1"},
    }


def _node(name: str, kind: str, version: float, cell: tuple[int, int], parameters: Json) -> Json:
    return {
        "name": name,
        "type": f"n8n-nodes-base.{kind}",
        "typeVersion": version,
        "position": [cell[0] * _COLUMN, cell[1] * _ROW],
        "parameters": parameters,
    }


def _path_keys(tool: Tool) -> dict[str, str]:
    return identifiers(parameter.name for parameter in tool.operation.parameters_in("path"))


def _example_node(tools: dict[str, Tool]) -> Json:
    """A node with an example call. It starts out deactivated if its operation writes."""
    node = _node("Request", "set", 3.4, (1, 0), {"mode": "raw", "jsonOutput": _example(tools)})
    first = next(iter(tools.values()), None)
    return node | _DEACTIVATED if first and not first.annotations["readOnlyHint"] else node


def _example(tools: dict[str, Tool]) -> str:
    for key, tool in tools.items():
        given = example_request(tool) or Arguments()
        path = {safe: given.path.get(name, "") for name, safe in _path_keys(tool).items()}
        item = {"operation": key, "path": path, "query": given.query, "headers": given.headers}
        has_body = tool.inputs.has_json_body and given.body is not ABSENT
        return as_json_text(item | ({"body": given.body} if has_body else {}), indent=2)
    return "{}"


def _gateway(url: str) -> Json:
    address = {"id": "gateway", "name": "gateway", "type": "string", "value": url}
    return {"assignments": {"assignments": [address]}, "includeOtherFields": True}


def _switch(keys: list[str]) -> Json:
    rules = [
        _condition("operation", "string", "equals", key) | {"renameOutput": True, "outputKey": key}
        for key in keys
    ]
    return {"rules": {"values": rules}, "options": {"fallbackOutput": "extra"}}


def _condition(field: str, kind: str, operation: str, value: Json) -> dict[str, Json]:
    test = {
        "leftValue": f"={{{{ $json.{field} }}}}",
        "operator": {"type": kind, "operation": operation},
        "rightValue": value,
    }
    options = {"caseSensitive": True, "typeValidation": "strict", "version": 2}
    return {"conditions": {"options": options, "combinator": "and", "conditions": [test]}}


def _request(key: str, tool: Tool, row: int) -> Json:
    keys = _path_keys(tool)
    path = url_path(tool, lambda name: f"{{{{ encodeURIComponent($json.path.{keys[name]}) }}}}")
    body = _body(tool)
    replies = [media for response in tool.operation.responses for media in response.content]
    # Only `json` parses application/problem+json, but n8n cannot apply it after a raw body.
    parses_replies = (
        all(codec_for(media) is JSON for media in replies) and "rawContentType" not in body
    )
    reply_format = "json" if parses_replies else "autodetect"
    method = tool.operation.method
    parameters: Json = {
        "method": method if method in _LISTED_METHODS else f"={method}",
        "url": "={{ $json.gateway }}" + path,
        "authentication": "genericCredentialType",
        "genericAuthType": "httpHeaderAuth",
        "options": {
            "response": {"response": _ANSWER_AS_DATA | {"responseFormat": reply_format}},
            "redirect": {"redirect": {"followRedirects": False}},
        },
    }
    locations = {parameter.location for parameter in tool.operation.parameters}
    if "query" in locations:
        parameters |= {"sendQuery": True, "specifyQuery": "json", "jsonQuery": _json_of("query")}
        parameters["options"]["queryParameterArrays"] = "repeat"
    if locations & {"headers", "cookies"}:
        parameters |= {"sendHeaders": True, "specifyHeaders": "json"}
        parameters["jsonHeaders"] = _json_of("headers")
    node = _node(f"Call {key}", "httpRequest", 4.2, (4, row), parameters | body)
    return node | {"notes": as_html(tool.description), "credentials": _CREDENTIALS}


def _body(tool: Tool) -> dict[str, Json]:
    if (media := tool.inputs.media) is None:
        return {}
    sending = {"sendBody": tool.inputs.body_required or "={{ $json.body !== undefined }}"}
    text = "={{ JSON.stringify($json.body) }}" if tool.inputs.has_json_body else "={{ $json.body }}"
    media_type = concrete(media.media_type)
    if essence(media_type) == "application/json":
        return sending | {"specifyBody": "json", "jsonBody": text}
    stated = media_type if is_inert(media_type) else ""
    return sending | {"contentType": "raw", "rawContentType": stated, "body": text}


def _json_of(location: str) -> str:
    return f"={{{{ JSON.stringify($json.{location} ?? {{}}) }}}}"
