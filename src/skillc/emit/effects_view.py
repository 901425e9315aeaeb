"""What the operations template prints for `ctx.db` and `ctx.upstreams`."""

from collections.abc import Iterator
from dataclasses import dataclass

from skillc.contract.names import settle, snake_case
from skillc.emit.hints import Hints
from skillc.emit.literals import docstring, literal
from skillc.emit.nodes import class_name
from skillc.emit.operations_view import about, either, payload_hints, shapes_in_operations
from skillc.emit.shapes import Shape
from skillc.emit.signatures import OperationSignature, QuerySignature, Signatures

# A method of one of these names would hide what the signatures after it mean.
_NAMES_IN_SIGNATURES = frozenset(
    {"bool", "bytes", "date", "datetime", "dict", "int", "list", "models", "object", "self", "str"}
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
    methods: list[MethodView]


def shapes_in_effects(signatures: Signatures) -> Iterator[Shape]:
    for query in signatures.queries:
        yield from (member.shape for member in query.params)
    groups = (signatures.settings, *(query.row for query in signatures.queries))
    yield from filter(None, groups)
    for operations in signatures.upstreams.values():
        yield from shapes_in_operations(operations)


def query_views(signatures: Signatures, hints: Hints) -> list[MethodView]:
    wishes = {each.query.name: each.query.name for each in signatures.queries}
    names = settle(wishes, _NAMES_IN_SIGNATURES | {"transaction"})
    return [_query(each, names[each.query.name], hints) for each in signatures.queries]


def upstream_views(signatures: Signatures, hints: Hints) -> list[UpstreamView]:
    classes = settle(
        {name: class_name(name) + "Upstream" for name in signatures.upstreams}, {"BaseUpstream"}
    )
    views = []
    for upstream, operations in signatures.upstreams.items():
        wishes = {each.operation.name: each.operation.name for each in operations}
        names = settle(wishes, _NAMES_IN_SIGNATURES)
        methods = [_upstream_call(each, names[each.operation.name], hints) for each in operations]
        views.append(UpstreamView(literal(upstream), upstream, classes[upstream], methods))
    return views


def _query(signature: QuerySignature, name: str, hints: Hints) -> MethodView:
    query = signature.query
    wishes = {each.wire_name: snake_case(each.wire_name, "param") for each in signature.params}
    names = settle(wishes, {"self", "models"})
    parameters = [
        f"{names[each.wire_name]}: {hints.of(each.shape, module='models')}"
        + ("" if each.required else " = OMITTED")
        for each in signature.params
    ]
    values = "{" + ", ".join(f"{literal(key)}: {own}" for key, own in names.items()) + "}"
    if signature.row is None:
        result, call = "int", f"await self._count({literal(query.name)}, {values})"
    else:
        row = hints.of(signature.row, module="models")
        result = f"list[{row}]" if query.rows == "many" else f"{row} | None"
        call = f"await self._{query.rows}({literal(query.name)}, {row}, {values})"
    note = docstring(query.description, " ".join(query.sql.split()), indent=8)
    return MethodView(name, ["*", *parameters] if parameters else [], result, note, call)


def _upstream_call(signature: OperationSignature, name: str, hints: Hints) -> MethodView:
    operation = signature.operation
    keywords = {}
    if operation.body:
        omitted = "" if operation.body.required else " = OMITTED"
        keywords["body"] = either(payload_hints(signature.body, hints)) + omitted
        if len(operation.body.content) > 1 or signature.body.has_bytes:
            keywords["media_type"] = "str | None = None"
    for place, shape in signature.parameters.items():
        hint = hints.of(shape, module="models") + " | Mapping[str, object]"
        is_required = any(each.required for each in operation.parameters_in(place))
        keywords[place] = hint if is_required else f"{hint} | None = None"
    successes = [each for each in signature.responses if each.response.status.startswith("2")]
    successes = successes or [
        each for each in signature.responses if each.response is operation.success
    ]
    result = either(
        [h for each in successes for h in payload_hints(each.body, hints) or ["None"]] or ["None"]
    )
    arguments = ", ".join([literal(operation.name), result, *(f"{key}={key}" for key in keywords)])
    parameters = [f"{key}: {hint}" for key, hint in keywords.items()]
    return MethodView(
        name=name,
        parameters=["*", *parameters] if parameters else [],
        result=result,
        docstring=docstring(*about(operation), indent=8),
        call=f"cast({literal(result)}, await self._call({arguments}))",
    )
