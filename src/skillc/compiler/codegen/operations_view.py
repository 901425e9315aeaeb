"""Prepares what the operations, wrappers, routes and handlers templates print."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.literals import docstring, literal
from skillc.compiler.codegen.shapes import class_name
from skillc.compiler.codegen.signatures import (
    OperationSignature,
    Payload,
    QuerySignature,
    ResponseSignature,
    Signatures,
)
from skillc.core.contract.model import LOCATIONS, Operation
from skillc.core.contract.upstreams import idempotency_header
from skillc.core.contract.values import value_type
from skillc.core.names import deduplicate, snake_case
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.media import concrete

# A method with one of these names would shadow a name that later signatures use.
_NAMES_IN_SIGNATURES = frozenset(
    {"bool", "bytes", "date", "datetime", "dict", "int", "list", "models", "object", "self", "str"}
)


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
        route=f"{literal(operation.method)}, {literal(operation.path)}",
        summary=docstring(*about(operation)),
        method_summary=docstring(*about(operation), indent=8),
        request=f"{prefix}Request",
        request_fields=fields,
        reply=f"{prefix}Reply",
        reply_hint=either(
            [*bare, *(response.name for response in responses)] or ["None"], keep_any=True
        ),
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


@dataclass(frozen=True)
class MethodView:
    name: str
    parameters: list[str]
    result: str
    docstring: str
    call: str


@dataclass(frozen=True)
class UpstreamView:
    name: str
    attribute: str
    class_name: str
    base: str
    methods: list[MethodView]
    response_attribute: str
    """`with_response`, unless an operation has that name."""
    response_methods: list[MethodView]


def query_views(signatures: Signatures, hints: Hints) -> list[MethodView]:
    preferred = {signature.query.name: signature.query.name for signature in signatures.queries}
    names = deduplicate(preferred, _NAMES_IN_SIGNATURES | {"transaction"})
    return [
        _query(signature, names[signature.query.name], hints) for signature in signatures.queries
    ]


def client_views(
    apis: Mapping[str, list[OperationSignature]], suffix: str, hints: Hints
) -> list[UpstreamView]:
    """`suffix` is Upstream or SkillClient. It ends the name of each class, and of their base."""
    base = f"Base{suffix}"
    classes = deduplicate({name: class_name(name) + suffix for name in apis}, {base})
    views = []
    for upstream, operations in apis.items():
        preferred = {signature.operation.name: signature.operation.name for signature in operations}
        names = deduplicate(preferred, _NAMES_IN_SIGNATURES)
        methods, response_methods = (
            [
                _upstream_call(
                    signature,
                    names[signature.operation.name],
                    hints,
                    with_response,
                    suffix == "Upstream",
                )
                for signature in operations
            ]
            for with_response in (False, True)
        )
        attribute = "with_response" + "_" * ("with_response" in names.values())
        views.append(
            UpstreamView(
                literal(upstream),
                upstream,
                classes[upstream],
                base,
                methods,
                attribute,
                response_methods,
            )
        )
    return views


def _query(signature: QuerySignature, name: str, hints: Hints) -> MethodView:
    query = signature.query
    preferred = {
        param.wire_name: snake_case(param.wire_name, "param") for param in signature.params
    }
    names = deduplicate(preferred, {"self", "models"})
    parameters = [
        f"{names[param.wire_name]}: {hints.of(param.shape, module='models')}"
        + ("" if param.required else " = OMITTED")
        for param in signature.params
    ]
    binary = {key for key in names if value_type(query.params[key]).innermost == "binary"}
    sent = {key: f"self._base64({own})" if key in binary else own for key, own in names.items()}
    values = "{" + ", ".join(f"{literal(key)}: {value}" for key, value in sent.items()) + "}"
    if signature.row is None:
        result, call = "int", f"await self._count({literal(query.name)}, {values})"
    else:
        row = hints.of(signature.row, module="models")
        result = f"list[{row}]" if query.rows == "many" else f"{row} | None"
        call = f"await self._{query.rows}({literal(query.name)}, {row}, {values})"
    note = docstring(query.description, " ".join(query.sql.split()), indent=8)
    return MethodView(name, ["*", *parameters] if parameters else [], result, note, call)


def _upstream_call(
    signature: OperationSignature, name: str, hints: Hints, with_response: bool, is_upstream: bool
) -> MethodView:
    operation = signature.operation
    keywords = {}
    if operation.body:
        omitted = "" if operation.body.required else " = OMITTED"
        body = payload_hints(signature.body, hints)
        if signature.body.form is not None:
            body += [hints.of(signature.body.form, module="models"), "Mapping[str, object]"]
        keywords["body"] = either(body) + omitted
        if len(operation.body.content) > 1 or signature.body.has_bytes:
            keywords["media_type"] = "str | None = None"
    for location, shape in signature.parameters.items():
        hint = hints.of(shape, module="models") + " | Mapping[str, object]"
        is_required = any(
            parameter.required and parameter is not idempotency_header(operation)
            for parameter in operation.parameters_in(location)
        )
        keywords[location] = hint if is_required else f"{hint} | None = None"
    if len(operation.success_media_types) > 1:
        keywords["accept"] = "str | None = None"
    # Vendors often accept the header without declaring it. A skill gets it only if declared.
    if operation.writes if is_upstream else idempotency_header(operation):
        keywords["idempotency_key"] = "str | None = None"
    successes = [
        response for response in signature.responses if response.response.status.startswith("2")
    ]
    successes = successes or [
        response for response in signature.responses if response.response is operation.success
    ]
    result = either(
        [h for response in successes for h in payload_hints(response.body, hints) or ["None"]]
        or ["None"]
    )
    arguments = ", ".join([literal(operation.name), result, *(f"{key}={key}" for key in keywords)])
    parameters = [f"{key}: {hint}" for key, hint in keywords.items()]
    call = f"cast({literal(result)}, await self._call({arguments}))"
    if with_response:
        result, call = f"UpstreamResponse[{result}]", f"await self._response({arguments})"
    return MethodView(
        name=name,
        parameters=["*", *parameters] if parameters else [],
        result=result,
        docstring=docstring(*about(operation), indent=8),
        call=call,
    )
