"""An operation's successful replies as a tool's output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skillc.core.contract.model import Media, Operation, Parameter, Response
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import Keyword, Schema, Schemas, new_schema
from skillc.core.schema.sets import applicable
from skillc.core.tools.descriptions import keeping
from skillc.core.tools.schemas import (
    ANNOTATIONS,
    ANYTHING,
    OBJECT,
    expand,
    inlined,
    is_closed,
    is_impossible,
    published,
    unique,
)
from skillc.core.wire.codecs import BYTES, codec_for, codec_named
from skillc.core.wire.messages import Reply

RESULT = "result"
HEADERS = "headers"

_WITHOUT_BODY = ("204", "205", "304")

# A client validates a result again, after the call's effects have happened, so it must never reject
# one. It gets only the keywords on which all validators agree: in floats, for example, 19.99 is not
# a multiple of 0.01. `not`, `if` and `oneOf` go too, as a looser subschema can make them stricter.
_PORTABLE: set[Keyword[Any]] = ANNOTATIONS | {
    *(Schema.reference, Schema.type, Schema.enum, Schema.const, Schema.all_of, Schema.any_of),
    *(Schema.properties, Schema.required, Schema.additional_properties),
    *(Schema.items, Schema.prefix_items, Schema.min_items, Schema.max_items),
    *(Schema.minimum, Schema.maximum, Schema.min_length),
}


@dataclass(frozen=True)
class Outputs:
    schema: dict[str, Json]
    successes: tuple[Response, ...]
    is_wrapped: bool
    """Whether the body is under `result`, since a tool's output must be an object."""
    headers_key: str = HEADERS
    """The property for the declared headers. It gets a prefix if the body has that name too."""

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
    schemas = inlined(roots, "response")
    bodies = unique(*map(expand, schemas[: len(content)]))
    always = bool(successes) and operation.method != "HEAD"
    always &= all(
        response.content and response.status not in _WITHOUT_BODY for response in successes
    )
    is_wrapped = not always or any(body.type != "object" for body in bodies)
    options = [_portable(body) for body in bodies]
    schema = _any_of(options)
    if is_wrapped:
        schema = new_schema(properties={RESULT: schema} if options else {})
        schema = schema.replace(required=[RESULT]) if always else schema
    targets = (target for one in schemas for target in one.reachable().items())
    document = Schemas({name: _portable(one).to_json() for name, one in dict(targets).items()})
    schema = document.compile(schema.to_json())
    key = HEADERS
    if headers:
        taken = {name for media in content for name in applicable(media.schema).properties}
        while key in taken and not is_wrapped:
            key = f"response_{key}"
        described = _headers_schema(headers, schemas[len(content) :])
        if not is_wrapped and not all(map(is_closed, options)):
            described = _any_of([described, new_schema(description="Or the body's own property.")])
        schema = _allowing(key, schema)
        schema = schema.replace(
            properties={**schema.properties, key: document.compile(described.to_json())}
        )
    return Outputs(published(OBJECT | schema), successes, is_wrapped, key)


def _any_of(options: Sequence[Schema]) -> Schema:
    return options[0] if len(options) == 1 else new_schema(any_of=list(options))


def _headers_schema(headers: Sequence[Parameter], schemas: Sequence[Schema]) -> Schema:
    by_name: dict[str, list[Schema]] = {}
    for header, schema in zip(headers, map(_portable, schemas), strict=True):
        described = schema.replace(description=header.description) if header.description else schema
        by_name.setdefault(header.name, []).append(described)
    properties = {name: _any_of(unique(*options)) for name, options in by_name.items()}
    return OBJECT.replace(description="The answer's headers.", properties=properties)


def _allowing(key: str, schema: Schema, depth: int = 4) -> Schema:
    """Loosens the schema of an object so that it also accepts the property `key`."""
    if not depth:
        return ANYTHING
    own = expand(schema).without(Schema.enum, Schema.const)
    branches = own.only(Schema.all_of, Schema.any_of)
    own |= branches.map_children(lambda branch: _allowing(key, branch, depth - 1))
    if own.additional_properties:
        return own.replace(properties={**own.properties, key: ANYTHING})
    return own


def _result_schema(media: Media) -> Schema:
    codec, name = codec_for(media), media.media_type
    if codec.is_structured:
        return media.schema
    if "*" in name:
        return new_schema(description=f"{name}: JSON, text, or other bytes in base64.")
    encoding = "" if codec.is_text else ", in base64"
    return new_schema(type="string", description=f"{name}{encoding}.")


def _portable(schema: Schema) -> Schema:
    if schema.one_of and not schema.any_of:
        schema = schema.without(Schema.one_of).replace(any_of=schema.one_of)
    if members := schema.properties.items():
        schema = schema.replace(properties={k: v for k, v in members if not is_impossible(v)})
    dropped = {Schema.additional_properties} if schema.has(Schema.pattern_properties) else set()
    return keeping(schema, *_PORTABLE - dropped).map_children(_portable)
