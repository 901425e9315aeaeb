"""An operation's successful replies as a tool's output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skillc.contract.model import Media, Operation, Parameter, Response
from skillc.jsonvalue import Json
from skillc.schema.model import Schema, compile_schema, with_subschemas
from skillc.schema.sets import applicable
from skillc.tools.schemas import (
    ANNOTATIONS,
    ToolSchema,
    expand,
    inlined,
    is_impossible,
    keeping,
    with_definitions,
)
from skillc.wire.codecs import BYTES, codec_for, codec_named
from skillc.wire.messages import Reply

RESULT = "result"
HEADERS = "headers"

_WITHOUT_BODY = ("204", "205", "304")

# A client validates an answer again, after its effects happened. It must never refuse one, so it
# gets only keywords on which validators agree: to one that computes in floats, 19.99 is no
# multiple of 0.01. Nor does it get those that turn a looser subschema into a stricter whole.
_AGREED = ANNOTATIONS | {
    *("$ref", "type", "enum", "const", "allOf", "anyOf", "minimum", "maximum"),
    *("properties", "required", "additionalProperties", "items", "prefixItems"),
    *("minItems", "maxItems", "minLength"),
}


@dataclass(frozen=True)
class Outputs:
    schema: ToolSchema
    successes: tuple[Response, ...]
    is_wrapped: bool
    """Whether the body is under `result`, since a tool's output must be an object."""
    headers_key: str = HEADERS
    """Where the declared headers are. It gives way to a property of the body."""

    def structured(self, reply: Reply) -> dict[str, Json]:
        body = self.structured_body(reply)
        has_headers = reply.headers and self.headers_key not in body
        return body | {self.headers_key: reply.headers} if has_headers else body

    def structured_body(self, reply: Reply) -> dict[str, Json]:
        if self.is_wrapped:
            return {} if reply.media_type is None else {RESULT: body_value(reply)}
        return dict(reply.body or {})


def body_value(reply: Reply) -> Json:
    """The body as a JSON value: text as a string, and other bytes in base64."""
    if not isinstance(reply.body, bytes):
        return reply.body
    codec = codec_named(media_type := reply.media_type or "")
    return (BYTES if codec.is_structured else codec).to_argument(reply.body, media_type)


def is_text(reply: Reply) -> bool:
    return codec_named(reply.media_type or "").is_text


def outputs_of(operation: Operation) -> Outputs:
    successes = tuple(
        response
        for response in operation.responses
        if response.status[0] in "23" or response is operation.success
    )
    content = [media for response in successes for media in response.content]
    headers = [header for response in successes for header in response.headers]
    roots = [*map(_result_schema, content), *(header.schema for header in headers)]
    schemas, definitions = inlined(roots, "response")
    bodies = [expand(body, definitions) for body in schemas[: len(content)]]
    always = bool(successes) and operation.method != "HEAD"
    always &= all(
        response.content and response.status not in _WITHOUT_BODY for response in successes
    )
    is_wrapped = not always or any(body.get("type") != "object" for body in bodies)
    options = list({repr(body): _agreed(body) for body in bodies}.values())
    body = options[0] if len(options) == 1 else {"anyOf": options}
    schema: ToolSchema = (
        body if not is_wrapped else {"properties": {RESULT: body} if options else {}}
    )
    if is_wrapped and always:
        schema["required"] = [RESULT]
    definitions = {name: _agreed(definition) for name, definition in definitions.items()}
    key = HEADERS
    if headers:
        taken = {name for media in content for name in applicable(media.schema).properties}
        while key in taken and not is_wrapped:
            key = f"response_{key}"
        described = _headers_schema(headers, schemas[len(content) :])
        if not is_wrapped and any(one.get("additionalProperties") is not False for one in options):
            described = {"anyOf": [described, {"description": "Or the body's own property."}]}
        schema = _allowing(key, schema, definitions)
        schema["properties"] = schema.get("properties", {}) | {key: described}
    schema = with_definitions({"type": "object"} | schema, definitions)
    return Outputs(schema, successes, is_wrapped, key)


def _headers_schema(headers: Sequence[Parameter], schemas: Sequence[ToolSchema]) -> ToolSchema:
    by_name: dict[str, dict[str, ToolSchema]] = {}
    for header, source in zip(headers, schemas, strict=True):
        schema = _agreed(source) | (
            {"description": header.description} if header.description else {}
        )
        by_name.setdefault(header.name, {})[repr(schema)] = schema
    properties = {
        name: first if not more else {"anyOf": [first, *more]}
        for name, (first, *more) in ((name, found.values()) for name, found in by_name.items())
    }
    return {"type": "object", "description": "The answer's headers.", "properties": properties}


def _allowing(
    key: str, schema: ToolSchema, definitions: Mapping[str, ToolSchema], depth: int = 4
) -> ToolSchema:
    """The schema of an object, loosened so that it takes one more property."""
    if not depth:
        return {}
    own = expand(schema, definitions)
    own = {name: value for name, value in own.items() if name not in ("enum", "const")}
    for keyword in {"allOf", "anyOf"} & own.keys():
        own[keyword] = [_allowing(key, part, definitions, depth - 1) for part in own[keyword]]
    if "additionalProperties" in own:
        own["properties"] = own.get("properties", {}) | {key: {}}
    return own


def _result_schema(media: Media) -> Schema:
    codec, name = codec_for(media), media.media_type
    if codec.is_structured:
        return media.schema
    if "*" in name:
        return compile_schema({"description": f"{name}: JSON, text, or other bytes in base64."})
    encoding = "" if codec.is_text else ", in base64"
    return compile_schema({"type": "string", "description": f"{name}{encoding}."})


def _agreed(schema: ToolSchema) -> ToolSchema:
    own = dict(schema)
    if "oneOf" in own and "anyOf" not in own:
        own["anyOf"] = own.pop("oneOf")
    if "properties" in own:
        own["properties"] = {k: v for k, v in own["properties"].items() if not is_impossible(v)}
    kept = _AGREED - {"additionalProperties"} if "patternProperties" in own else _AGREED
    return with_subschemas(
        keeping(own, kept), lambda _, inner: _agreed(inner) if isinstance(inner, dict) else inner
    )
