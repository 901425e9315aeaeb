"""Prepares what the wrappers and routes templates print."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.literals import docstring, literal
from skillc.compiler.codegen.operations_view import about, either
from skillc.compiler.codegen.shapes import Shape
from skillc.compiler.codegen.signatures import OperationSignature
from skillc.core.contract.model import Operation
from skillc.core.names import deduplicate
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.media import wrapper_arguments

# An endpoint with one of these names would hide a variable of `create_router`.
_NAMES_IN_ROUTES = frozenset(
    {"dependencies", "handlers", "identify", "log", "resources", "router", "wrappers"}
)
_METHODS_WITH_DECORATOR = ("GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH", "TRACE")
_PLAIN_HINTS = {
    "object": "Mapping[str, object]",
    "array": "Sequence[object]",
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
}


@dataclass(frozen=True)
class EndpointView:
    name: str
    decorator: str
    """The call of the router's method, such as `post("/notes", status_code=201)`."""
    wrapper: str


@dataclass(frozen=True)
class WrapperView:
    name: str
    docstring: str
    parameters: list[str]
    arguments: list[str]
    result: str
    """The type of `Reply.parsed`."""
    body_types: str
    """A dictionary with the type of each response's body, by its status."""


def endpoint_views(operations: Collection[Operation]) -> list[EndpointView]:
    names = deduplicate({each.name: each.name for each in operations}, _NAMES_IN_ROUTES)
    return [EndpointView(names[each.name], _decorator(each), each.name) for each in operations]


def _decorator(operation: Operation) -> str:
    method, arguments = operation.method.lower(), [literal(operation.path)]
    if operation.method not in _METHODS_WITH_DECORATOR:
        method = "api_route"
        arguments.append(f"methods={literal([operation.method])}")
    if operation.success:
        status = operation.success.status
        arguments.append(f"status_code={status if status.isdigit() else 200}")
    if operation.summary:
        arguments.append(f"summary={literal(operation.summary)}")
    return f"{method}({', '.join(arguments)})"


def wrapper_views(signatures: Sequence[OperationSignature], hints: Hints) -> list[WrapperView]:
    functions = {signature.operation.name for signature in signatures}
    return [_wrapper(signature, hints, functions) for signature in signatures]


def _wrapper(signature: OperationSignature, hints: Hints, functions: set[str]) -> WrapperView:
    operation, hint = signature.operation, partial(hints.of, module="models", shadowed=functions)
    keywords = {"media_type": "str | None = None", "accept": "str | None = None"}
    if operation.body:
        typed = map(hint, _present(signature.body.json, signature.body.form))
        body = either([*typed, *_plain_hints(signature)])
        keywords["body"] = body if operation.body.required else f"{body} = OMITTED"
    for location, shape in signature.parameters.items():
        is_required = any(parameter.required for parameter in operation.parameters_in(location))
        optional = "" if is_required else " | None = None"
        keywords[location] = f"{hint(shape)} | Mapping[str, object]{optional}"
    body_types: list[str] = []
    results: list[str] = []
    for response in signature.responses:
        found = list(map(hint, _present(response.body.json)))
        body_types += (f"{literal(response.response.status)}: {each}" for each in found)
        results += [*found, *["bytes"] * response.body.has_bytes] or ["None"]
    names = wrapper_arguments(operation)
    return WrapperView(
        name=operation.name,
        docstring=docstring(*about(operation)),
        parameters=["*"] * bool(names) + [f"{name}: {keywords[name]}" for name in names],
        arguments=[f"{name}={name}" for name in names],
        result=either(results or ["None"]),
        body_types="{" + ", ".join(body_types) + "}",
    )


def _plain_hints(signature: OperationSignature) -> list[str]:
    """Returns the types of the body when it is given as plain JSON or as bytes."""
    kinds = {"object"} if signature.body.form is not None else set()
    for media in signature.operation.body_content:
        if media.item_schema:
            kinds.add("array")
        elif codec_for(media).is_structured:
            kinds |= media.schema.types
    if "number" in kinds:
        kinds.discard("integer")
    found = [hint for kind, hint in _PLAIN_HINTS.items() if kind in kinds]
    return [*found, *["bytes"] * signature.body.has_bytes]


def _present(*shapes: Shape | None) -> Iterable[Shape]:
    return (shape for shape in shapes if shape is not None)
