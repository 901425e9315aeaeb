"""Generated code's way to the openapi.json beside it."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from skillc.contract.model import Api, Contract
from skillc.contract.reader import load_contract
from skillc.jsonvalue import Json, descendants, lookup, pointer, split_pointer
from skillc.schema.issues import ValidationIssue
from skillc.schema.model import Schema

_UPSTREAM_STEPS = len(("x-skill", "upstreams", "name", "document"))


class Published:
    """Reads the contract when it is first needed."""

    def __init__(self, module_file: str) -> None:
        self.folder = Path(module_file).parent

    @cached_property
    def contract(self) -> Contract:
        return load_contract(self.folder / "openapi.json")

    def at(self, *pointers: str) -> "SchemaAt":
        """The schema that holds where those at all these JSON Pointers do."""
        return SchemaAt(self, pointers)


@dataclass(frozen=True, eq=False)
class SchemaAt:
    published: Published
    pointers: tuple[str, ...]

    def accepts(self, value: Json) -> bool:
        """In a request or in a response."""
        validator = partial(self.api.judge.validator, self._schema)
        return validator("request").accepts(value) or validator("response").accepts(value)

    def issues(self, value: Json) -> list[ValidationIssue]:
        validator = self.api.judge.validator(self._schema, "request")
        return [] if self.accepts(value) else validator.issues(value, self.api.limits.errors)

    def is_tagged_by(self, value: dict[str, Json]) -> bool:
        """Whether a discriminator picks this schema for the value."""
        return any(value.get(name) == tag for name, tag in self._tags)

    @cached_property
    def api(self) -> Api:
        steps, contract = split_pointer(self.pointers[0]), self.published.contract
        return contract.upstreams[steps[2]] if steps[:2] == ["x-skill", "upstreams"] else contract

    @cached_property
    def _schema(self) -> Schema:
        document = self.published.contract.document
        return {"allOf": [lookup(document, split_pointer(each)) for each in self.pointers]}

    @cached_property
    def _tags(self) -> set[tuple[str, str]]:
        skipped = 0 if self.api is self.published.contract else _UPSTREAM_STEPS
        steps = split_pointer(self.pointers[-1])[skipped:]
        tags = set()
        for node in descendants(self.api.document):
            found = node.get("discriminator") if isinstance(node, dict) else None
            if isinstance(found, dict) and isinstance(name := found.get("propertyName"), str):
                own = (steps[-1], "#" + pointer(*steps))
                mapped = [tag for tag, to in found.get("mapping", {}).items() if to in own]
                tags |= {(name, tag) for tag in mapped or [steps[-1]]}
        return tags
