"""What the operations, wrappers, routes and handlers templates print."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skillc.contract.model import PLACES, Operation
from skillc.emit.hints import Hints
from skillc.emit.literals import docstring, literal
from skillc.emit.shapes import Shape
from skillc.emit.signatures import OperationSignature, Payload, ResponseSignature


@dataclass(frozen=True)
class ResponseView:
    name: str
    docstring: str
    parameters: list[str]
    arguments: list[str]


@dataclass(frozen=True)
class OperationView:
    name: str
    route: str
    """The method and the path, as Python."""
    summary: str
    method_summary: str
    request: str
    request_fields: dict[str, str]
    reply: str
    reply_hint: str
    responses: list[ResponseView]


def shapes_in_operations(signatures: Sequence[OperationSignature]) -> Iterator[Shape]:
    for each in signatures:
        found = [each.body.json, *each.parameters.values()]
        found += (shape for one in each.responses for shape in (one.body.json, one.headers))
        yield from (shape for shape in found if shape is not None)


def operation_view(signature: OperationSignature, hints: Hints) -> OperationView:
    operation, prefix = signature.operation, signature.prefix
    body = payload_hints(signature.body, hints)
    if operation.body is None or not operation.body.required:
        body.append("None")
    fields = {"body": either(body)}
    for place in PLACES:
        shape = signature.parameters.get(place)
        fields[place] = hints.of(shape, module="models") if shape else "Fields"
    responses = [_response(each, prefix, hints) for each in signature.responses]
    bare = [
        hint
        for each in signature.responses
        if each.response is operation.success
        for hint in _answer_hints(each.body, hints) or ["None"]
    ]
    return OperationView(
        name=operation.name,
        route=f"{literal(operation.method)}, {literal(operation.path)}",
        summary=docstring(*about(operation)),
        method_summary=docstring(*about(operation), indent=8),
        request=f"{prefix}Request",
        request_fields=fields | {"media_type": "str | None"},
        reply=f"{prefix}Reply",
        reply_hint=either([*bare, *(each.name for each in responses)] or ["None"], keep_any=True),
        responses=responses,
    )


def about(operation: Operation) -> tuple[str, str]:
    first_paragraph = operation.description.strip().partition("\n\n")[0]
    return operation.summary or first_paragraph, f"{operation.method} {operation.path}"


def payload_hints(payload: Payload, hints: Hints) -> list[str]:
    found = [] if payload.json is None else [hints.of(payload.json, module="models")]
    return [*found, "bytes"] if payload.has_bytes else found


def either(hints: Sequence[str], keep_any: bool = False) -> str:
    """A union with one None, at its end."""
    if "Any" in hints and not keep_any:
        return "Any"
    is_optional = any(each == "None" or each.endswith(" | None") for each in hints)
    others = (each.removesuffix(" | None") for each in hints if each != "None")
    return " | ".join([*dict.fromkeys(others), *["None"] * is_optional])


def _answer_hints(payload: Payload, hints: Hints) -> list[str]:
    found = payload_hints(payload, hints)
    return [*found, "str"] if payload.has_bytes else found


def _response(signature: ResponseSignature, prefix: str, hints: Hints) -> ResponseView:
    response = signature.response
    body = _answer_hints(signature.body, hints)
    keywords = {}
    if not response.status.isdigit():
        keywords["status"] = "int"
    if signature.headers:
        hint = hints.of(signature.headers, module="models") + " | Mapping[str, object]"
        is_required = any(header.required for header in response.headers)
        keywords["headers"] = hint if is_required else f"{hint} | None = None"
    else:
        keywords["headers"] = "Mapping[str, object] | None = None"
    if len(response.content) > 1 or signature.body.has_bytes:
        keywords["media_type"] = "str | None = None"
    return ResponseView(
        name=prefix + signature.suffix,
        docstring=docstring(response.description or f"The {response.status} response."),
        parameters=[
            *[f"body: {either(body)}"] * bool(body),
            "*",
            *(f"{name}: {hint}" for name, hint in keywords.items()),
        ],
        arguments=[
            "status" if "status" in keywords else response.status,
            "body" if body else "None",
            *(name for name in keywords if name != "status"),
        ],
    )
