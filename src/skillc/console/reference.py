"""An operation's parameters, bodies and effects, as the rows that the API page prints."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from skillc.contract.effects import Effect, effects_of
from skillc.contract.model import Contract, Media, Operation, Parameter
from skillc.diff.change import shown
from skillc.schema.model import ALL_TYPES, Schema, type_names
from skillc.schema.views import Direction
from skillc.tools.schemas import (
    ToolSchema,
    compiled,
    expand,
    inlined,
    is_impossible,
    paragraphs,
)

_MAX_DEPTH = 5
_MAX_ROWS = 300
_LISTED = (
    *("title", "description", "type", "properties", "required"),
    *("additionalProperties", "items", "anyOf", "oneOf"),
)


@dataclass(frozen=True)
class FieldRow:
    name: str
    depth: int
    types: str
    is_required: bool
    description: str
    rules: list[str]
    """Its other keywords, such as `maxLength: 200`."""


@dataclass(frozen=True)
class FieldTable:
    title: str
    rows: list[FieldRow]
    is_cut: bool = False


@dataclass(frozen=True)
class OperationReference:
    request: list[FieldTable]
    responses: list[tuple[str, str, list[FieldTable]]]
    """Each one's status, description and tables."""
    effects: list[Effect]
    scopes: str


def describe_operation(contract: Contract, operation: Operation) -> OperationReference:
    return OperationReference(
        request=_tables("Parameters", operation.parameters, operation.body_content, "request"),
        responses=[
            (one.status, one.description, _tables("Headers", one.headers, one.content, "response"))
            for one in operation.responses
        ],
        effects=effects_of(contract, operation),
        scopes=", or ".join(" and ".join(sorted(needed)) for needed in operation.scopes),
    )


def _tables(
    title: str, parameters: Iterable[Parameter], content: Iterable[Media], direction: Direction
) -> list[FieldTable]:
    rows: dict[str, Iterator[FieldRow]] = {
        title: (row for one in parameters for row in _parameter_rows(one, direction))
    }
    for media in content:
        rows[f"Body, {media.media_type}"] = _body_rows(media.schema, direction)
    listed = {title: list(islice(found, _MAX_ROWS + 1)) for title, found in rows.items()}
    return [
        FieldTable(title, found[:_MAX_ROWS], len(found) > _MAX_ROWS)
        for title, found in listed.items()
        if found
    ]


def _parameter_rows(parameter: Parameter, direction: Direction) -> Iterator[FieldRow]:
    [root], definitions = inlined([parameter.schema], direction)
    description = paragraphs(parameter.description, root.get("description", ""))
    name = f"{parameter.name} ({parameter.location.removesuffix('s')})"
    return _rows(name, root | {"description": description}, definitions, 0, parameter.required)


def _body_rows(schema: Schema, direction: Direction) -> Iterator[FieldRow]:
    [root], definitions = inlined([schema], direction)
    if "properties" in (expanded := expand(root, definitions)):
        return _members(expanded, definitions, 0)
    return _rows("(whole body)", root, definitions, 0, is_required=False)


def _rows(
    name: str,
    source: ToolSchema,
    definitions: Mapping[str, ToolSchema],
    depth: int,
    is_required: bool,
) -> Iterator[FieldRow]:
    schema, types = expand(source, definitions), compiled(source, definitions).types
    words = "any" if types == ALL_TYPES else " or ".join(type_names(types))
    rules = [f"{key}: {shown(value, 300)}" for key, value in schema.items() if key not in _LISTED]
    yield FieldRow(name, depth, words, is_required, schema.get("description", ""), rules)
    if depth < _MAX_DEPTH:
        yield from _members(schema, definitions, depth + 1)


def _members(
    schema: ToolSchema, definitions: Mapping[str, ToolSchema], depth: int
) -> Iterator[FieldRow]:
    branches = (*schema.get("oneOf", ()), *schema.get("anyOf", ()))
    required = schema.get("required", ())
    members = [
        *((name, one, name in required) for name, one in schema.get("properties", {}).items()),
        ("(other members)", schema.get("additionalProperties"), False),
        ("(each item)", schema.get("items"), False),
        *((f"(alternative {number})", one, False) for number, one in enumerate(branches, 1)),
    ]
    for name, member, is_required in members:
        if isinstance(member, dict) and not is_impossible(member):
            yield from _rows(name, member, definitions, depth, is_required)
