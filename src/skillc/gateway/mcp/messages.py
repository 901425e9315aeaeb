"""The arguments and results of tool calls as MCP messages.

Arguments pass through the MCP SDK as the original text. The SDK would round numbers to floats and
accept NaN and duplicate keys, but a call over MCP must be validated exactly like one over HTTP.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from skillc.core.contract.model import Limits, essence
from skillc.core.jsonvalue import Json, MalformedJsonError, dumps, loads
from skillc.core.tools.outputs import RESULT, body_value, is_text
from skillc.core.tools.tool import Tool
from skillc.core.wire.messages import Reply
from skillc.core.wire.problems import Problem

PARAMETER_BYTES = 64 * 1024
"""The limit for all parameters of a call, like an HTTP server's limit on headers."""

_KEY = "skillc/message"
_ENVELOPE_DEPTH = 3  # The message, its params, and the arguments around `body`.


class UnknownTool(Exception):
    """The tool does not exist, or is hidden from this caller."""


@dataclass(frozen=True)
class RawCall:
    """The text of a `tools/call` message as the client sent it."""

    message: str

    @classmethod
    def unwrap(cls, arguments: Mapping[str, Json] | None) -> "RawCall":
        message = (arguments or {}).get(_KEY)
        return cls(message if isinstance(message, str) else "")

    def arguments(self, limits: Limits) -> dict[str, Json]:
        """Parses the arguments within these limits, or raises MalformedJsonError."""
        depth = limits.depth + _ENVELOPE_DEPTH
        match loads(self.message, depth=depth, digits=limits.number_digits):
            case {"params": {"arguments": dict(values)}}:
                return values
            case {"params": dict(params)} if params.get("arguments") is None:
                return {}
        raise MalformedJsonError("they must be an object")


def malformed(error: MalformedJsonError) -> Problem:
    return Problem("malformed_request", f"The arguments cannot be read: {error}.")


def max_message_bytes(limits: Iterable[Limits]) -> int:
    """Escapes and base64 make a message up to three times as long as the body that it holds."""
    return 3 * max((skill.body_bytes for skill in limits), default=0) + 2 * PARAMETER_BYTES


def wrap(data: bytes) -> bytes | None:
    """Puts a tool call's whole text in place of its arguments. Returns None for invalid JSON."""
    try:
        text = data.decode()
        message = json.loads(text)
    except (ValueError, RecursionError):
        return None
    match message:
        case {"method": "tools/call", "params": dict(params)}:
            params["arguments"] = {_KEY: text}
            return json.dumps(message).encode()
    return data


def called_tool(message: bytes) -> str | None:
    """The name of the tool in a message from `wrap`, if that is a tool call."""
    match json.loads(message):
        case {"method": "tools/call", "params": {"name": str(name)}}:
            return name
    return None


CALL_ID = "skillc/call_id"


def reply_result(tool: Tool, reply: Reply, call_id: str) -> dict[str, Json]:
    headers = {"headers": reply.headers} if reply.headers else {}
    is_success = tool.operation.response_for(reply.status) in tool.outputs.successes
    if reply.status >= 400 or not is_success:
        refusal = {"status": reply.status, "body": body_value(reply), **headers}
        return error_result(refusal | {"call_id": call_id})
    structured = tool.outputs.structured(reply)
    if isinstance(reply.body, bytes):
        body = {RESULT: structured[RESULT]}
        content = _file_blocks(reply, body[RESULT], call_id)
    else:
        body = tool.outputs.structured_body(reply)
        content = [_text(body)]
    if headers or len(tool.outputs.successes) > 1 or not body:
        content.append(_text({"status": reply.status, **headers}))
    return {
        "content": content,
        "structuredContent": structured,
        "isError": False,
        "_meta": {CALL_ID: call_id},
    }


def problem_result(tool: Tool, problem: Problem, call_id: str) -> dict[str, Json]:
    issues = [tool.inputs.in_own_terms(issue) for issue in problem.issues]
    reworded = Problem(problem.code, problem.detail, issues=issues)
    reworded.follows_write = problem.follows_write
    return error_result(reworded.document(call_id))


def error_result(document: dict[str, Json]) -> dict[str, Json]:
    """Has no structured content, since clients check that against the output schema."""
    if call_id := document.get("call_id"):
        return {"content": [_text(document)], "isError": True, "_meta": {CALL_ID: call_id}}
    return {"content": [_text({k: v for k, v in document.items() if v})], "isError": True}


def _file_blocks(reply: Reply, value: str, call_id: str) -> list[dict[str, Json]]:
    """`value` is the text, or other bytes in base64, which a model must not be shown as text."""
    media_type = essence(reply.media_type or "")
    resource = {"uri": f"skillc://calls/{call_id}/result", "mimeType": media_type}
    if is_text(reply):
        is_download = any(name.lower() == "content-disposition" for name in reply.headers)
        attached = {"type": "resource", "resource": resource | {"text": value}}
        return [_text({RESULT: value}), *[attached] * is_download]
    if media_type.startswith("image/"):
        return [{"type": "image", "data": value, "mimeType": media_type}]
    return [{"type": "resource", "resource": resource | {"blob": value}}]


def result_text(result: Mapping[str, Json]) -> str:
    """For a model that takes only text, to which a file is base64."""
    blocks = result["content"]
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    if blocks and blocks[0]["type"] != "text":
        texts.insert(0, dumps({RESULT: result["structuredContent"][RESULT]}))
    return "\n".join(texts)


def _text(value: Json) -> dict[str, Json]:
    return {"type": "text", "text": dumps(value)}
