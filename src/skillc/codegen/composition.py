"""What schemas that hold together say about a value: its properties, and its alternatives."""

from collections.abc import Iterator, Sequence

from skillc.codegen.nodes import Node, conjuncts
from skillc.schema.model import Schemas, referenced_name

_SHAPING = frozenset(
    {"properties", "patternProperties", "items", "prefixItems", "anyOf", "oneOf", "enum", "const"}
)
_TYPING = _SHAPING | {"type", "$ref", "allOf"}
_SAYING_NOTHING = frozenset({"$ref", "allOf", "description", "title", "examples", "deprecated"})


def only_reference(nodes: Sequence[Node], is_named: bool) -> str | None:
    """The one component whose shape these schemas have, if there is one."""
    names = set()
    pending = [node.schema for node in nodes]
    for schema in pending:
        if not isinstance(schema, dict):
            continue
        # A named schema with rules of its own needs its own class, to parse exactly.
        if not _SHAPING.isdisjoint(schema) or (is_named and schema.keys() - _SAYING_NOTHING):
            return None
        names.add(referenced_name(schema))
        pending += schema.get("allOf", ())
    names.discard(None)
    return names.pop() if len(names) == 1 else None


def deciding_branches(schemas: Schemas, nodes: Sequence[Node], parts: list[Node]) -> list[Node]:
    """The union that gives the shape, unless the parts around it say more than its branches."""
    names = set(properties(parts))
    for part, branches in unions(parts):
        typed = (
            b.schema is False or (b.schema is not True and _TYPING & b.schema.keys())
            for b in branches
        )
        if not all(typed) or having(parts, "items") or having(parts, "enum"):
            continue
        branches = [branch for branch in branches if branch.schema is not False]
        inner = (properties(conjuncts(schemas, [each])) for each in branches)
        if not names or (part in nodes and all(names <= each.keys() for each in inner)):
            return branches
    return []


def properties(parts: list[Node]) -> dict[str, list[Node]]:
    found: dict[str, list[Node]] = {}
    for part in parts:
        for name in part.schema.get("properties", ()):
            found.setdefault(name, []).append(part.child("properties", name))
    return found


def is_closed(schemas: Schemas, parts: list[Node]) -> bool:
    """Whether a valid object can have only properties that are declared by name."""
    for schema in (part.schema for part in parts):
        if schema.get("additionalProperties") is False and not schema.get("patternProperties"):
            return True
        if schema.get("unevaluatedProperties") is False and not any(
            each.get(keyword, False) is not False
            for each in schemas.describers(schema)
            for keyword in (
                "patternProperties",
                "additionalProperties",
                "unevaluatedProperties",
                "if",
            )
        ):
            return True
    return False


def having(parts: list[Node], keyword: str) -> list[Node]:
    return [part.child(keyword) for part in parts if keyword in part.schema]


def unions(parts: list[Node]) -> Iterator[tuple[Node, list[Node]]]:
    for part in parts:
        for keyword in ("oneOf", "anyOf"):
            if keyword in part.schema:
                yield part, part.children(keyword)
