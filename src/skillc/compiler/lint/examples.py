"""Rules that check examples and defaults against their own schema."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skillc.compiler.lint_rule import lint_rule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.contract.grammar import Site
from skillc.core.contract.model import EXAMPLE_KEYS
from skillc.core.contract.reader import follow
from skillc.core.jsonvalue import Json, pointer, split_pointer
from skillc.core.schema.model import Schema
from skillc.core.schema.validator import validator_for
from skillc.core.schema.views import Direction
from skillc.core.wire.codecs import codec_named

_EITHER: tuple[Direction, ...] = ("request", "response")


class _Sample(NamedTuple):
    pointer: str
    value: Json
    schema: Schema
    directions: Sequence[Direction]
    """The value must be valid in at least one of these directions."""


@lint_rule(
    "example-fits",
    "A model copies examples, so one that does not fit its schema teaches it a call that fails.",
    "correct the example or the schema",
    strictness=True,
)
def example_fits(spec: Spec) -> Iterator[Finding]:
    samples = [
        _Sample(at, example, _schema_of(spec, site), _directions(site))
        for site in spec.sites("schema", "parameter", "header", "media")
        if site.kind != "media" or codec_named(split_pointer(site.pointer)[-1]).is_structured
        for at, example in _examples(spec, site)
    ]
    return _invalid_samples(spec, samples, "example")


@lint_rule(
    "default-fits",
    "A default that does not fit its schema is never applied.",
    "correct the default, or remove it",
    strictness=True,
)
def default_fits(spec: Spec) -> Iterator[Finding]:
    samples = [
        _Sample(schema.at(Schema.default), schema.default, schema, _EITHER)
        for schema in spec.schemas()
        if schema.has(Schema.default)
    ]
    return _invalid_samples(spec, samples, "default")


def _schema_of(spec: Spec, site: Site) -> Schema:
    if site.kind == "schema":
        return spec.contract.schemas.compile(site.node, site.pointer)
    return spec.contract.schemas.compile(site.node.get("schema", True), site.pointer + "/schema")


def _directions(site: Site) -> Sequence[Direction]:
    by_parent: dict[str, Sequence[Direction]] = {"body": ["request"], "response": ["response"]}
    return by_parent.get(site.parent_kind, _EITHER)


def _examples(spec: Spec, site: Site) -> Iterator[tuple[str, Json]]:
    if "example" in site.node:
        yield site.pointer + "/example", site.node["example"]
    listed = site.node.get("examples", {})
    if site.kind == "schema":
        # OpenAPI 3.0 has a single `example`.
        was_single = spec.authored(site.pointer + "/examples") is None
        for index, entry in enumerate(listed):
            yield site.pointer + ("/example" if was_single else f"/examples/{index}"), entry
        return
    for name, entry in listed.items():
        example, at = follow(
            spec.contract.document, entry, site.pointer + pointer("examples", name)
        )
        yield from ((at + pointer(key), example[key]) for key in EXAMPLE_KEYS if key in example)


def _invalid_samples(spec: Spec, samples: list[_Sample], noun: str) -> Iterator[Finding]:
    # All samples share one validator, so that the schemas they refer to are compiled once.
    # Each sample is wrapped in an array, since a readOnly property would be hidden.
    properties = {sample.pointer: {"items": sample.schema} for sample in samples}
    together = spec.contract.schemas.compile({"properties": properties})
    for at, value, _, directions in samples:
        for direction in directions:
            issues = validator_for(together, direction).issues({at: [value]})
            # One example of a resource often shows its readOnly and writeOnly parts together.
            if len(directions) > 1:
                issues = [issue for issue in issues if issue.rule not in ("readOnly", "writeOnly")]
            if not issues:
                break
        else:
            miss = f"{pointer(*issues[0].path[2:]) or 'it'} {issues[0].message}"
            yield Finding(at, f"the {noun} does not fit its schema: {miss}")


RULES = (example_fits, default_fits)
