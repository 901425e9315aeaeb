"""Tool definitions in each model provider's dialect, within its documented limits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from skillc.jsonvalue import Json
from skillc.tools.openai import acceptable
from skillc.tools.schemas import ToolSchema, paragraphs, shortened, within
from skillc.tools.strict import Rewritten, StrictModeError, Subset, rewrite

Provider = Literal["anthropic", "openai", "openai-chat"]

_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_OPENAI_DESCRIPTION = 1024
_OPENAI_TOOLS = 128

Counter = Callable[[ToolSchema], int]


@dataclass(frozen=True)
class Limit:
    what: str
    maximum: int
    count: Counter
    """For one schema, without those inside it."""

    def used_by(self, schema: ToolSchema) -> int:
        return sum(map(self.count, within(schema)))


@dataclass(frozen=True)
class Dialect:
    subset: Subset
    tool_limits: tuple[Limit, ...] = ()
    request_limits: tuple[Limit, ...] = ()
    """For all strict tools of one request together."""
    max_strict_tools: float = float("inf")


def _optional(schema: ToolSchema) -> int:
    return len(schema.get("properties", ())) - len(schema.get("required", ()))


def _characters(schema: ToolSchema) -> int:
    return sum(len(str(name)) for key in ("properties", "enum") for name in schema.get(key, ()))


_ANTHROPIC = Dialect(
    Subset(
        frozenset({"format", "pattern", "minItems"}),
        _FORMATS | {"uri"},
        all_required=False,
        max_min_items=1,
    ),
    request_limits=(
        Limit("optional parameters", 24, _optional),
        Limit("parameters with a union type", 16, lambda schema: "anyOf" in schema),
    ),
    max_strict_tools=20,
)
_OPENAI = Dialect(
    Subset(
        frozenset({"format", "pattern", "minItems", "maxItems"} | _BOUNDS),
        _FORMATS,
        all_required=True,
        refused_in_enum='"\n\r',
    ),
    tool_limits=(
        Limit("properties", 5000, lambda schema: len(schema.get("properties", ()))),
        Limit("enum values", 1000, lambda schema: len(schema.get("enum", ()))),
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
    """One tool as a provider is told of it."""

    definition: dict[str, Json]
    input: Rewritten
    shortfall: str
    """Why a tool that should be strict is not."""


def offer(
    tools: Sequence[Mapping[str, Json]], provider: Provider, strict: bool
) -> dict[str, Offer]:
    """MCP's tool definitions as the `tools` of one request, by name.

    A tool's schema does not depend on the other tools, so a call can be undone without knowing
    which were exported with it. Only its `strict` flag does.
    """
    dialect = DIALECTS[provider]
    offers: dict[str, Offer] = {}
    granted: list[ToolSchema] = []
    for tool in tools:
        written, shortfall = Rewritten(tool["inputSchema"]), ""
        try:
            if strict:
                written = _strict_input(tool["inputSchema"], dialect)
                _check_request([*granted, written.schema], dialect)
                granted.append(written.schema)
        except StrictModeError as reason:
            shortfall = str(reason)
        definition = _definition(provider, tool, written.schema, strict and not shortfall)
        offers[tool["name"]] = Offer(definition, written, shortfall)
    return offers


def crowding(provider: Provider, count: int) -> str:
    """Why this many tools cannot go into one request, if they cannot."""
    if provider == "anthropic" or count <= _OPENAI_TOOLS:
        return ""
    return f"OpenAI takes at most {_OPENAI_TOOLS} tools in one request, and these are {count}"


def _strict_input(schema: ToolSchema, dialect: Dialect) -> Rewritten:
    written = rewrite(schema, dialect.subset)
    for limit in (*dialect.tool_limits, *dialect.request_limits):
        if (used := limit.used_by(written.schema)) > limit.maximum:
            raise StrictModeError(f"it has {used} {limit.what}, and the limit is {limit.maximum}")
    return written


def _check_request(schemas: list[ToolSchema], dialect: Dialect) -> None:
    if len(schemas) > dialect.max_strict_tools:
        raise StrictModeError(f"one request may have {dialect.max_strict_tools} strict tools")
    for limit in dialect.request_limits:
        if sum(map(limit.used_by, schemas)) > limit.maximum:
            raise StrictModeError(
                f"the strict tools of one request may have {limit.maximum} {limit.what} together"
            )


def _definition(
    provider: Provider, tool: Mapping[str, Json], schema: ToolSchema, strict: bool
) -> dict[str, Json]:
    name, description = tool["name"], tool["description"]
    if provider == "anthropic":
        definition = {"name": name, "description": description, "input_schema": schema}
        return definition | {"strict": True} if strict else definition
    schema = acceptable(schema)
    if len(description) > _OPENAI_DESCRIPTION:
        schema = schema | {"description": paragraphs(description, schema.get("description", ""))}
        description = shortened(description, _OPENAI_DESCRIPTION)
    function = {"name": name, "description": description, "parameters": schema, "strict": strict}
    return {"type": "function"} | (
        {"function": function} if provider == "openai-chat" else function
    )
