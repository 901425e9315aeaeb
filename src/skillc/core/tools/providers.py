"""Tool definitions in each model provider's dialect, within its documented limits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from skillc.core.jsonvalue import Json
from skillc.core.schema.model import Schema, compile_schema
from skillc.core.tools.descriptions import shortened, with_introduction
from skillc.core.tools.openai import acceptable
from skillc.core.tools.strict import Rewritten, StrictModeError, Subset, rewrite

Provider = Literal["anthropic", "openai", "openai-chat"]

_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
_COMMON_KEYWORDS = (Schema.format, Schema.pattern, Schema.min_items)
_BOUNDS = (Schema.minimum, Schema.maximum, Schema.exclusive_minimum, Schema.exclusive_maximum)
_OPENAI_DESCRIPTION = 1024
_OPENAI_TOOLS = 128


@dataclass(frozen=True)
class Limit:
    what: str
    maximum: int
    count: Callable[[Schema], int]
    """Counts in one schema, without its subschemas."""

    def used_by(self, schema: Schema) -> int:
        return sum(map(self.count, schema.walk()))


@dataclass(frozen=True)
class Dialect:
    subset: Subset
    tool_limits: tuple[Limit, ...] = ()
    request_limits: tuple[Limit, ...] = ()
    """For all strict tools of one request together."""
    max_strict_tools: float = float("inf")


def _optional(schema: Schema) -> int:
    return len(schema.properties) - len(schema.required)


def _characters(schema: Schema) -> int:
    return sum(len(str(text)) for text in (*schema.properties, *schema.enum))


_ANTHROPIC = Dialect(
    Subset(_COMMON_KEYWORDS, _FORMATS | {"uri"}, all_required=False, max_min_items=1),
    request_limits=(
        Limit("optional parameters", 24, _optional),
        Limit("parameters with a union type", 16, lambda schema: schema.has(Schema.any_of)),
    ),
    max_strict_tools=20,
)
_OPENAI = Dialect(
    Subset(
        (*_COMMON_KEYWORDS, *_BOUNDS, Schema.multiple_of, Schema.max_items),
        _FORMATS,
        all_required=True,
        refused_in_enum='"\n\r',
    ),
    tool_limits=(
        Limit("properties", 5000, lambda schema: len(schema.properties)),
        Limit("enum values", 1000, lambda schema: len(schema.enum)),
        Limit("characters in property names and enum values", 120_000, _characters),
    ),
)
DIALECTS: Mapping[Provider, Dialect] = {
    "anthropic": _ANTHROPIC,
    "openai": _OPENAI,
    "openai-chat": _OPENAI,
}


@dataclass(frozen=True)
class Offer:
    """One tool in a provider's format."""

    definition: dict[str, Json]
    input: Rewritten
    shortfall: str
    """Why the tool is not strict although that was asked for, or empty."""


def offer(
    tools: Sequence[Mapping[str, Json]], provider: Provider, strict: bool
) -> dict[str, Offer]:
    """MCP's tool definitions as the `tools` of one request, by name.

    Only a tool's `strict` flag depends on the other tools. Its schema does not, so a call's
    arguments can be converted back without knowing which tools were exported together.
    """
    dialect = DIALECTS[provider]
    offers: dict[str, Offer] = {}
    granted: list[Schema] = []
    for tool in tools:
        written, shortfall = Rewritten(compile_schema(tool["inputSchema"])), ""
        try:
            if strict:
                written = _strict_input(written.node, dialect)
                _check_request([*granted, written.node], dialect)
                granted.append(written.node)
        except StrictModeError as reason:
            shortfall = str(reason)
        definition = _definition(provider, tool, written.node, strict and not shortfall)
        offers[tool["name"]] = Offer(definition, written, shortfall)
    return offers


def crowding(provider: Provider, count: int) -> str:
    """Why this many tools cannot go into one request, if they cannot."""
    if provider == "anthropic" or count <= _OPENAI_TOOLS:
        return ""
    return f"OpenAI takes at most {_OPENAI_TOOLS} tools in one request, and these are {count}"


def _strict_input(schema: Schema, dialect: Dialect) -> Rewritten:
    written = rewrite(schema, dialect.subset)
    for limit in (*dialect.tool_limits, *dialect.request_limits):
        if (used := limit.used_by(written.node)) > limit.maximum:
            raise StrictModeError(f"it has {used} {limit.what}, and the limit is {limit.maximum}")
    return written


def _check_request(schemas: list[Schema], dialect: Dialect) -> None:
    if len(schemas) > dialect.max_strict_tools:
        raise StrictModeError(f"one request may have {dialect.max_strict_tools} strict tools")
    for limit in dialect.request_limits:
        if sum(map(limit.used_by, schemas)) > limit.maximum:
            raise StrictModeError(
                f"the strict tools of one request may have {limit.maximum} {limit.what} together"
            )


def _definition(
    provider: Provider, tool: Mapping[str, Json], schema: Schema, strict: bool
) -> dict[str, Json]:
    name, description = tool["name"], tool["description"]
    if provider == "anthropic":
        definition = {"name": name, "description": description, "input_schema": schema.to_json()}
        return definition | {"strict": True} if strict else definition
    schema = acceptable(schema)
    if len(description) > _OPENAI_DESCRIPTION:
        schema = with_introduction(schema, description)
        description = shortened(description, _OPENAI_DESCRIPTION)
    function = {"name": name, "description": description, "parameters": schema.to_json()}
    function["strict"] = strict
    return {"type": "function"} | (
        {"function": function} if provider == "openai-chat" else function
    )
