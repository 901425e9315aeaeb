"""An operation's successful replies as a tool's output."""

from dataclasses import dataclass

from skillc.contract.model import Media, Operation, Response
from skillc.jsonvalue import Json
from skillc.schema.model import Schema, compile_schema, with_subschemas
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

    def structured(self, reply: Reply) -> dict[str, Json]:
        if self.is_wrapped:
            return {} if reply.media_type is None else {RESULT: body_value(reply)}
        return dict(reply.body or {})


def body_value(reply: Reply) -> Json:
    """The body as a JSON value: text as a string, and other bytes in base64."""
    if not isinstance(reply.body, bytes):
        return reply.body
    codec = codec_named(media_type := reply.media_type or "")
    return (BYTES if codec.is_structured else codec).to_argument(reply.body, media_type)


def outputs_of(operation: Operation) -> Outputs:
    successes = tuple(
        response
        for response in operation.responses
        if response.status[0] in "23" or response is operation.success
    )
    content = [media for response in successes for media in response.content]
    bodies, definitions = inlined(list(map(_result_schema, content)), "response")
    bodies = [expand(body, definitions) for body in bodies]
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
    return Outputs(
        with_definitions({"type": "object"} | schema, definitions), successes, is_wrapped
    )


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
