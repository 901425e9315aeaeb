"""Finds the schemas of an upstream that can reuse the skill's own model classes."""

from collections.abc import Iterator

from skillc.compiler.codegen.signatures import shareable_components
from skillc.compiler.diff.operations import paired
from skillc.compiler.diff.schemas import is_same
from skillc.core.contract.model import Api, Operation
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import KEYWORDS, Schema, keyword_names, with_subschemas

# Descriptions and bounds do not change a Python type, so the two specs may differ in them.
_BOUNDS = {name for name, keyword in KEYWORDS.items() if keyword.wording} | {"pattern"}
_SHAPING = keyword_names("assertion", "branch", "condition") - _BOUNDS
_SHAPING |= {"const", "default", "readOnly", "writeOnly"}


def shared_schemas(own: Api, upstream: Api) -> Iterator[tuple[Schema, Schema]]:
    """Pairs the schemas that have the same place in both specs and give the same Python types."""
    named = {
        name: (own.schemas.named(name), upstream.schemas.named(name))
        for name in upstream.schemas.definitions
        if name in own.schemas.definitions
    }
    alike = shareable_components(upstream, {name for name in named if _is_alike(*named[name])})
    yield from (pair for name, pair in named.items() if name in alike)
    for ours, theirs in paired(own, upstream):
        if ours and theirs:
            schemas = _schemas_by_place(ours)
            for place, schema in _schemas_by_place(theirs).items():
                is_alike = place in schemas and _is_alike(schemas[place], schema)
                if is_alike and schema.references.keys() <= alike:
                    yield schemas[place], schema


def _schemas_by_place(operation: Operation) -> dict[tuple[str | int, ...], Schema]:
    messages = [("", operation.parameters, operation.body_content)]
    messages += ((one.status, one.headers, one.content) for one in operation.responses)
    found: dict[tuple[str | int, ...], Schema] = {}
    for status, parameters, content in messages:
        found |= {(status, one.location, one.name): one.schema for one in parameters}
        for media in content:
            schemas = [media.schema, media.item_schema, *(one.schema for one in media.event_data)]
            found |= {(status, media.media_type, i): one for i, one in enumerate(schemas) if one}
    return found


def _is_alike(own: Schema, theirs: Schema) -> bool:
    return is_same(_type_keywords(own), _type_keywords(theirs))


def _type_keywords(schema: Schema) -> Json:
    if schema.is_false:
        return False
    kept = {key: value for key, value in schema.keywords.items() if key in _SHAPING}
    return with_subschemas(kept, lambda _, child: _type_keywords(child))
