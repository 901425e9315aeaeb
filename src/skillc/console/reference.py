"""An operation's parameters, bodies and effects, as the rows that the API page prints."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from skillc.compiler.diff.change import shown
from skillc.core.contract.effects import effects_of
from skillc.core.contract.model import Contract, Media, Operation, Parameter
from skillc.core.schema.model import ALL_TYPES, Schema, type_names
from skillc.core.schema.views import Direction
from skillc.core.tools.descriptions import with_introduction
from skillc.core.tools.schemas import as_json, expand, inlined, is_impossible

_MAX_DEPTH = 5
_MAX_ROWS = 300
_LISTED = (
    *(Schema.title, Schema.description, Schema.type, Schema.properties, Schema.required),
    *(Schema.additional_properties, Schema.items, Schema.any_of, Schema.one_of),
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
    """The status, description and tables of each."""
    effects: str
    scopes: str


def describe_operation(contract: Contract, operation: Operation) -> OperationReference:
    return OperationReference(
        request=_tables("Parameters", operation.parameters, operation.body_content, "request"),
        responses=[
            (one.status, one.description, _tables("Headers", one.headers, one.content, "response"))
            for one in operation.responses
        ],
        effects=", ".join(effect.name for effect in effects_of(contract, operation)) or "none",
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
    [root] = inlined([parameter.schema], direction)
    name = f"{parameter.name} ({parameter.location.removesuffix('s')})"
    return _rows(name, with_introduction(root, parameter.description), 0, parameter.required)


def _body_rows(schema: Schema, direction: Direction) -> Iterator[FieldRow]:
    [root] = inlined([schema], direction)
    if (expanded := expand(root)).has(Schema.properties):
        return _members(expanded, 0)
    return _rows("(whole body)", root, 0, is_required=False)


def _rows(name: str, source: Schema, depth: int, is_required: bool) -> Iterator[FieldRow]:
    schema = expand(source)
    words = "any" if source.types == ALL_TYPES else " or ".join(type_names(source.types))
    others = as_json(schema.without(*_LISTED))
    rules = [f"{key}: {shown(value, 300)}" for key, value in others.items()]
    yield FieldRow(name, depth, words, is_required, schema.description, rules)
    if depth < _MAX_DEPTH:
        yield from _members(schema, depth + 1)


def _members(schema: Schema, depth: int) -> Iterator[FieldRow]:
    branches = (*schema.one_of, *schema.any_of)
    members = [
        *((name, one, name in schema.required) for name, one in schema.properties.items()),
        ("(other members)", schema.additional_properties, False),
        ("(each item)", schema.items, False),
        *((f"(alternative {number})", one, False) for number, one in enumerate(branches, 1)),
    ]
    for name, member, is_required in members:
        if member and not member.is_boolean and not is_impossible(member):
            yield from _rows(name, member, depth, is_required)
