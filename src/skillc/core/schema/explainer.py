"""Finds an invalid value's issues in bounded time and memory.

jsonschema-rs validates quickly, but builds every error of every branch before it yields
one. Under a recursive schema their number doubles with each level of the value. So errors come
from a copy of the schema in which each expensive part reports a single marker error.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any

from jsonschema_rs import Draft202012Validator, ValidationError

from skillc.core.jsonvalue import Json, descendants
from skillc.core.schema.allowance import time_left
from skillc.core.schema.issues import FAILED_REFERENCE, FAILED_UNION, ValidationIssue, explain
from skillc.core.schema.model import (
    JsonSchema,
    referenced_name,
    subschemas,
    unrolled,
    with_subschemas,
)

Compile = Callable[[JsonSchema], Draft202012Validator]

_MAX_VALUES_EXPLAINED = 10_000
_MAX_REFERENCE_DEPTH = 64
_MAX_INLINE_REFERENCES = 50
_ROOT = "the root"
_UNIONS = frozenset({"anyOf", "oneOf"})
_NEVER_EXPLAINED = ("not", "if", "contains", "propertyNames")
_UNEXPLAINED = ValidationIssue((), "schema", "is not valid")


class Explainer:
    def __init__(self, schema: JsonSchema, compile_schema: Compile) -> None:
        self._schema: dict[str, Any] = schema if isinstance(schema, dict) else {"allOf": [schema]}
        self._compile = compile_schema

    def issues(self, value: Json, limit: int) -> list[ValidationIssue]:
        if next(islice(descendants(value), _MAX_VALUES_EXPLAINED, None), self) is not self:
            return self._first(value, limit) or [_UNEXPLAINED]
        schema, compiled = self._by_definition
        known: dict[tuple[str, int], list[ValidationIssue]] = {}

        def in_part(depth: int, name: str, part: Json) -> list[ValidationIssue]:
            if depth > _MAX_REFERENCE_DEPTH:
                return [_UNEXPLAINED]
            if (key := (name, id(part))) not in known:
                time_left()  # Each level of a deep value is validated again.
                known[key] = []  # A parent may list, in a union, the children that extend it.
                holder = {name: part}
                found = (
                    ValidationIssue(issue.path[1:], issue.rule, issue.message)
                    for error in compiled.iter_errors(holder)
                    for issue in explain(error, schema, holder, partial(in_part, depth + 1))
                )
                known[key] = list(dict.fromkeys(islice(found, limit)))
            return known[key]

        return in_part(0, _ROOT, value) or [_UNEXPLAINED]

    def _first(self, value: Json, limit: int) -> list[ValidationIssue]:
        schema, compiled = self._without_branches
        try:
            compiled.validate(value)
        except ValidationError as error:
            return list(islice(explain(error, schema, value, lambda *_: []), limit))
        return []

    @cached_property
    def _by_definition(self) -> tuple[JsonSchema, Draft202012Validator]:
        """Validates `{name: value}` against the definition of that name, or against the root."""
        costly = _expensive_definitions(self._schema.get("$defs", {}))
        root = _with_markers(self._schema, costly, unions=False)
        definitions = root.pop("$defs", {})
        parts = {name: {"$ref": to} for name, to in _references(self._schema) if name in costly}
        schema = {"properties": parts | {_ROOT: root}, "$defs": definitions}
        return schema, self._compile(schema)

    @cached_property
    def _without_branches(self) -> tuple[JsonSchema, Draft202012Validator]:
        schema = _with_markers(self._schema, (), unions=True)
        return schema, self._compile(schema)


def _with_markers(schema: Any, names: Collection[str], unions: bool) -> Any:
    """A copy in which references to `names`, and unions if asked, give one error each."""
    if not isinstance(schema, dict):
        return schema
    copy = with_subschemas(
        schema,
        lambda path, inner: (
            inner if path[0] in _NEVER_EXPLAINED else _with_markers(inner, names, unions)
        ),
    )
    marks = {key: {FAILED_UNION: key} for key in copy if unions and key in _UNIONS}
    if (name := referenced_name(copy)) is not None and name in names:
        marks["$ref"] = {FAILED_REFERENCE: name}
    for key, mark in marks.items():
        # Unlike `not`, `if` keeps the annotations that `unevaluatedProperties` reads.
        marker = {"if": {key: copy.pop(key)}, "else": {"not": {}, **mark}}
        copy["allOf"] = [*copy.get("allOf", ()), marker]
    return copy


def _references(schema: JsonSchema) -> Iterator[tuple[str, str]]:
    """Yields the name of the target and the text of each `$ref` in the schema."""
    pending = [schema]
    for part in pending:
        pending += (inner for _, inner in subschemas(part))
        if isinstance(part, dict) and (name := referenced_name(part)) is not None:
            yield name, part["$ref"]


def _expensive_definitions(definitions: dict[str, JsonSchema]) -> set[str]:
    """The definitions that lead to a cycle, or that have many references once inlined."""
    uses = {name: [used for used, _ in _references(schema)] for name, schema in definitions.items()}
    sizes = unrolled(uses)
    return {name for name in uses if name not in sizes or sizes[name] > _MAX_INLINE_REFERENCES}
