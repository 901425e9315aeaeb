"""Finds a generated class's schema in the openapi.json beside it.

The contract's reader and the validator are imported on first use, so that models import quickly.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from skillc.core.contract.model import Api, Contract
from skillc.core.jsonvalue import Json, descendants, lookup, pointer, split_pointer
from skillc.core.schema.issues import ValidationIssue
from skillc.core.schema.model import Schema
from skillc.core.schema.views import Direction

if TYPE_CHECKING:
    from skillc.core.schema.validator import Validator

_UPSTREAM_PATH_LENGTH = len(("x-skill", "upstreams", "name", "document"))


class Published:
    """Reads the contract when it is first needed."""

    def __init__(self, module_file: str) -> None:
        self.folder = Path(module_file).parent

    @cached_property
    def contract(self) -> Contract:
        from skillc.core.contract.reader import load_contract

        return load_contract(self.folder / "openapi.json")

    def at(self, *pointers: str) -> "SchemaAt":
        """Returns the `allOf` of the schemas at these JSON Pointers."""
        return SchemaAt(self, pointers)


@dataclass(frozen=True, eq=False)
class SchemaAt:
    published: Published
    pointers: tuple[str, ...]

    def accepts(self, value: Json) -> bool:
        """Whether the value is valid in a request or in a response."""
        return self._in_requests.accepts(value) or self._in_responses.accepts(value)

    def accepts_loosely(self, value: Json) -> bool:
        """Whether the value is valid as an upstream's answer, where formats are not checked."""
        return self._without_formats.accepts(value)

    def issues(self, value: Json) -> list[ValidationIssue]:
        return (
            [] if self.accepts(value) else self._in_requests.issues(value, self.api.limits.errors)
        )

    def is_tagged_by(self, value: dict[str, Json]) -> bool:
        """Whether a discriminator picks this schema for the value."""
        return any(value.get(name) == tag for name, tag in self._tags)

    @cached_property
    def api(self) -> Api:
        path, contract = split_pointer(self.pointers[0]), self.published.contract
        match path:
            case ["x-skill", "upstreams", name, *_]:
                return contract.upstreams[name]
            case ["x-skill", "called", name, *_]:
                return contract.skills[name]
        return contract

    @cached_property
    def described(self) -> Schema:
        """The schema to show in documentation, without an `allOf` around a single part."""
        parts = self._schema.all_of
        return parts[0] if len(parts) == 1 else self._schema

    @cached_property
    def _schema(self) -> Schema:
        document, schemas = self.published.contract.document, self.api.schemas
        return schemas.compile(
            {"allOf": [lookup(document, split_pointer(at)) for at in self.pointers]}
        )

    @cached_property
    def _in_requests(self) -> "Validator":
        return _validator(self._schema, "request")

    @cached_property
    def _in_responses(self) -> "Validator":
        return _validator(self._schema, "response")

    @cached_property
    def _without_formats(self) -> "Validator":
        from skillc.core.schema.lenient import WithoutFormats

        rich = self.published.contract.types == "rich"
        return _validator(
            WithoutFormats(self.api.schemas, rich=rich).copy(self._schema), "response"
        )

    @cached_property
    def _tags(self) -> set[tuple[str, str]]:
        skipped = 0 if self.api is self.published.contract else _UPSTREAM_PATH_LENGTH
        path = split_pointer(self.pointers[-1])[skipped:]
        tags = set()
        for node in descendants(self.api.document):
            found = node.get("discriminator") if isinstance(node, dict) else None
            if isinstance(found, dict) and isinstance(name := found.get("propertyName"), str):
                own = (path[-1], "#" + pointer(*path))
                mapped = [tag for tag, to in found.get("mapping", {}).items() if to in own]
                tags |= {(name, tag) for tag in mapped or [path[-1]]}
        return tags


def _validator(schema: Schema, direction: Direction) -> "Validator":
    from skillc.core.schema.validator import validator_for

    return validator_for(schema, direction)
