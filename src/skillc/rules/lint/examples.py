"""Examples and defaults fit their own schema."""

from collections.abc import Iterator, Sequence

from skillc.contract.model import is_json
from skillc.contract.reader import follow
from skillc.contract.schemas import Schema
from skillc.contract.views import Direction
from skillc.jsonvalue import Json, pointer, steps_of
from skillc.rules.record import Finding, lint_rule
from skillc.spec.grammar import Site
from skillc.spec.model import Spec

_EITHER: tuple[Direction, ...] = ("request", "response")


@lint_rule(
    "example-fits",
    "A model copies examples, so one that misses its schema teaches it a call that fails.",
    "correct the example or the schema",
    strictness=True,
)
def example_fits(spec: Spec) -> Iterator[Finding]:
    for site in spec.sites("schema", "parameter", "header", "media"):
        schema = site.node if site.kind == "schema" else site.node.get("schema", True)
        if site.kind != "media" or is_json(steps_of(site.pointer)[-1]):
            for at, example in _examples(spec, site):
                if miss := _miss(spec, schema, example, _directions(site)):
                    yield Finding(at, f"the example does not fit its schema: {miss}")


@lint_rule(
    "default-fits",
    "A default that misses its schema is never applied.",
    "correct the default, or remove it",
    strictness=True,
)
def default_fits(spec: Spec) -> Iterator[Finding]:
    for _, at, schema, _ in spec.sites("schema"):
        if "default" in schema and (miss := _miss(spec, schema, schema["default"], _EITHER)):
            yield Finding(at + "/default", f"the default does not fit its schema: {miss}")


def _directions(site: Site) -> Sequence[Direction]:
    by_parent: dict[str, Sequence[Direction]] = {"body": ["request"], "response": ["response"]}
    return by_parent.get(site.parent_kind, _EITHER)


def _examples(spec: Spec, site: Site) -> Iterator[tuple[str, Json]]:
    if "example" in site.node:
        yield site.pointer + "/example", site.node["example"]
    listed = site.node.get("examples", {})
    if site.kind == "schema":
        was_single = spec.authored(site.pointer + "/examples") is None  # As 3.0 writes it.
        for index, each in enumerate(listed):
            yield site.pointer + ("/example" if was_single else f"/examples/{index}"), each
        return
    for name, each in listed.items():
        example, at = follow(spec.contract.document, each, site.pointer + pointer("examples", name))
        if "value" in example:
            yield at + "/value", example["value"]


def _miss(spec: Spec, schema: Schema, value: Json, directions: Sequence[Direction]) -> str:
    """The first fault, unless the value fits in one of the directions."""
    for direction in directions:
        faults = spec.contract.judge.validator(schema, direction).faults(value, 1)
        # One example of a resource often shows its readOnly and writeOnly properties together.
        if not faults or (len(directions) > 1 and faults[0].rule in ("readOnly", "writeOnly")):
            return ""
    return f"{faults[0].location or 'it'} {faults[0].message}"


RULES = (example_fits, default_fits)
