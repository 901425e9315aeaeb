"""Schemas together with their places, which give classes their names."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from skillc.jsonvalue import dumps, lookup, pointer, split_pointer
from skillc.names import pascal_case
from skillc.schema.issues import WORDING, worded
from skillc.schema.model import Schemas, referenced_name

_STEP_WORDS = {"items": "Item", "additionalProperties": "Value", "content": "Body"}
_NAMED_BY_NEXT_STEP = ("properties", "headers")
_NUMBERED = {"oneOf": "Option", "anyOf": "Option", "prefixItems": "Item"}
_SKIPPING_NEXT_STEP = ("allOf", "content", "patternProperties", "components")


class Node(NamedTuple):
    schema: Any
    pointer: str

    def child(self, *steps: str | int) -> "Node":
        return Node(lookup(self.schema, steps), self.pointer + pointer(*steps))

    def children(self, keyword: str) -> list["Node"]:
        inner = self.schema.get(keyword, ())
        steps = inner if isinstance(inner, dict) else range(len(inner))
        return [self.child(keyword, step) for step in steps]


def component(schemas: Schemas, name: str) -> Node:
    return Node(schemas.named[name], pointer("components", "schemas", name))


def conjuncts(schemas: Schemas, nodes: Iterable[Node]) -> list[Node]:
    """All that must hold with these, through `$ref` and `allOf`. Bases come first."""
    found: list[Node] = []
    seen: set[str] = set()

    def visit(node: Node) -> None:
        if isinstance(node.schema, dict) and node.pointer not in seen:
            seen.add(node.pointer)
            if (name := referenced_name(node.schema)) is not None:
                visit(component(schemas, name))
            for part in node.children("allOf"):
                visit(part)
            found.append(node)

    for node in nodes:
        visit(node)
    return found


def preferred_name_at(at: str, roots: dict[str, str]) -> str:
    """A class name for the schema at a pointer: its nearest root's, then the way down."""
    root = at
    while root and root not in roots:
        root = root.rpartition("/")[0]
    words, steps = [roots.get(root, "")], split_pointer(at[len(root) :])
    while steps:
        step = steps.pop(0)
        if step in _NUMBERED and steps:
            words.append(f"{_NUMBERED[step]}{int(steps.pop(0)) + 1}")
        elif step in _NAMED_BY_NEXT_STEP and steps:
            words.append(pascal_case(steps.pop(0)))
        elif step in _SKIPPING_NEXT_STEP and steps:
            steps.pop(0)
            words.append(
                pascal_case(steps.pop(0)) if step == "components" else _STEP_WORDS.get(step, "")
            )
        else:
            words.append(_STEP_WORDS.get(step, ""))
    return "".join(words)


def class_name(text: str) -> str:
    """Starts with a capital, so that it cannot be an attribute's name too."""
    name = pascal_case(text, "Model")
    return name if name[0].isupper() else f"Model{name}"


def notes_on(nodes: Sequence[Node]) -> tuple[str, str]:
    """A description, and the constraints that a type cannot say."""
    schemas = [node.schema for node in nodes if isinstance(node.schema, dict)]
    described = (each["description"] for each in reversed(schemas) if "description" in each)
    rules = (rule for each in schemas for rule in _rules(each))
    sentence = "; ".join(dict.fromkeys(rules))
    return next(described, ""), sentence and f"M{sentence[1:]}."


def _rules(schema: dict[str, Any]) -> Iterator[str]:
    for keyword in WORDING:
        if schema.get(keyword, False) is not False and keyword != "unevaluatedItems":
            yield worded(keyword, schema[keyword])
    if "pattern" in schema:
        yield f"must match {schema['pattern']}"
    if "format" in schema:
        yield f"must have the format {schema['format']}"
    if not all(isinstance(each, str) for each in schema.get("enum", ())):
        yield f"must be one of {dumps(schema['enum'])}"
