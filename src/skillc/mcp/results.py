"""The pipeline's answers as MCP tool results."""

from skillc.jsonvalue import Json, dumps
from skillc.tools.outputs import body_value
from skillc.tools.tool import Tool
from skillc.wire.messages import Reply
from skillc.wire.problems import Problem

CALL_ID = "skillc/call_id"


def reply_result(tool: Tool, reply: Reply, call_id: str) -> dict[str, Json]:
    headers = {"headers": reply.headers} if reply.headers else {}
    is_success = tool.operation.response_for(reply.status) in tool.outputs.successes
    if reply.status >= 400 or not is_success:
        refusal = {"status": reply.status, "body": body_value(reply), **headers}
        return error_result(refusal | {"call_id": call_id})
    structured = tool.outputs.structured(reply)
    content = [_text(structured)]
    if headers or len(tool.outputs.successes) > 1 or not structured:
        content.append(_text({"status": reply.status, **headers}))
    return {
        "content": content,
        "structuredContent": structured,
        "isError": False,
        "_meta": {CALL_ID: call_id},
    }


def problem_result(tool: Tool, problem: Problem, call_id: str) -> dict[str, Json]:
    issues = [tool.inputs.in_own_terms(issue) for issue in problem.issues]
    return error_result(Problem(problem.code, problem.detail, issues=issues).document(call_id))


def error_result(document: dict[str, Json]) -> dict[str, Json]:
    """Text alone: clients hold structured content to the output schema even in an error."""
    if call_id := document.get("call_id"):
        return {"content": [_text(document)], "isError": True, "_meta": {CALL_ID: call_id}}
    return {"content": [_text({k: v for k, v in document.items() if v})], "isError": True}


def _text(value: Json) -> dict[str, str]:
    return {"type": "text", "text": dumps(value)}
