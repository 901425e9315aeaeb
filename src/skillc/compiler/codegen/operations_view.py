"""Prepares what the operations and handlers templates print."""

from collections.abc import Sequence
from dataclasses import dataclass

from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.literals import docstring, literal
from skillc.compiler.codegen.signatures import OperationSignature, Payload, ResponseSignature
from skillc.core.contract.model import LOCATIONS, Operation
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.media import concrete


@dataclass(frozen=True)
class ResponseView:
    name: str
    docstring: str
    parameters: list[str]
    arguments: list[str]


@dataclass(frozen=True)
class OperationView:
    name: str
    summary: str
    request: str
    request_fields: dict[str, str]
    reply: str
    reply_hint: str
    bare_reply: str
    """The type of a value that stands for the first successful response."""
    responses: list[ResponseView]


def operation_view(signature: OperationSignature, hints: Hints) -> OperationView:
    operation, prefix = signature.operation, signature.prefix
    body = payload_hints(signature.body, hints)
    if operation.body is None or not operation.body.required:
        body.append("None")
    fields = {"body": either(body)}
    for location in LOCATIONS:
        shape = signature.parameters.get(location)
        fields[location] = hints.of(shape, module="models") if shape else "Fields"
    fields["media_type"] = "str | None"
    # These have defaults, since tests of handlers make requests without them.
    if signature.body.form is not None:
        form = hints.of(signature.body.form, module="models")
        is_certain = "None" not in body and all(
            codec_for(media).has_fields for media in operation.body_content
        )
        fields["form"] = f"{form} = OMITTED" if is_certain else f"{either([form, 'None'])} = None"
    offered = operation.success_media_types
    fields["accept"] = f"str = {literal(concrete(offered[0]))}" if offered else "None = None"
    responses = [_response(response, prefix, hints) for response in signature.responses]
    bare = [
        hint
        for response in signature.responses
        if response.response is operation.success
        for hint in _answer_hints(response.body, hints) or ["None"]
    ]
    return OperationView(
        name=operation.name,
        summary=docstring(*about(operation)),
        request=f"{prefix}Request",
        request_fields=fields,
        reply=f"{prefix}Reply",
        reply_hint=either(
            [*bare, *(response.name for response in responses)] or ["None"], keep_any=True
        ),
        bare_reply=either(bare or ["None"]),
        responses=responses,
    )


def about(operation: Operation) -> tuple[str, str]:
    first_paragraph = operation.description.strip().partition("\n\n")[0]
    return operation.summary or first_paragraph, f"{operation.method} {operation.path}"


def payload_hints(payload: Payload, hints: Hints) -> list[str]:
    found = [] if payload.json is None else [hints.of(payload.json, module="models")]
    return [*found, "bytes"] if payload.has_bytes else found


def either(hints: Sequence[str], keep_any: bool = False) -> str:
    """Joins hints into a union. None appears at most once, at the end."""
    if "Any" in hints and not keep_any:
        return "Any"
    is_optional = any(hint == "None" or hint.endswith(" | None") for hint in hints)
    others = (hint.removesuffix(" | None") for hint in hints if hint != "None")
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
