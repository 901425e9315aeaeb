"""One version's schemas in one direction, each with its formula and its place in the document."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from skillc.contract.model import Api, Media, Operation, Parameter
from skillc.jsonvalue import lookup, pointer, split_pointer
from skillc.schema.model import Schema, referenced_name
from skillc.schema.views import Direction, view
from skillc.solver import terms as t
from skillc.solver.translate import Translator


class Root(NamedTuple):
    """The schema of a whole parameter, header or body."""

    schema: Schema
    pointer: str

    @classmethod
    def of(cls, owner: Parameter | Media) -> "Root":
        return cls(
            owner.schema, owner.pointer if isinstance(owner, Media) else owner.schema_pointer
        )


def owners(operation: Operation, direction: Direction) -> Iterator[Parameter | Media]:
    if direction == "request":
        yield from operation.parameters
        yield from operation.body.content if operation.body else ()
    else:
        for response in operation.responses:
            yield from response.headers
            yield from response.content


class Side:
    def __init__(self, api: Api, direction: Direction) -> None:
        self.api = api
        found = (owner for each in api.operations.values() for owner in owners(each, direction))
        roots = {root.pointer: root.schema for root in map(Root.of, found)}
        # One view of them all, so that they share the named schemas.
        whole = view(api.schemas, {"prefixItems": list(roots.values())}, direction)
        self._roots = dict(zip(roots, whole["prefixItems"], strict=True))
        self.translator = Translator(whole.get("$defs", {}))

    def node(self, root: Root) -> "Node":
        return Node(self, self._roots[root.pointer], root.schema, root.pointer)

    def named(self, name: str) -> "Node":
        viewed, written = self.translator.definitions[name], self.api.schemas.named[name]
        return Node(self, viewed, written, pointer("components", "schemas", name))


@dataclass(frozen=True, eq=False)
class Node:
    side: Side
    viewed: Schema
    written: Schema
    pointer: str

    @property
    def term(self) -> t.Term:
        return self.side.translator.term(self.viewed)

    @property
    def keywords(self) -> dict[str, Any]:
        """As they apply in this direction."""
        return self.viewed if isinstance(self.viewed, dict) else {}

    def states(self, keyword: str) -> bool:
        return (
            keyword in self.keywords and isinstance(self.written, dict) and keyword in self.written
        )

    def demand(self, keyword: str) -> t.Term:
        return self.side.translator.keyword(self.keywords, keyword)

    def at(self, *steps: str | int) -> str:
        return self.pointer + pointer(*steps)

    def child(self, *steps: str | int) -> "Node":
        viewed, written = lookup(self.viewed, steps), lookup(self.written, steps)
        return Node(self.side, viewed, written, self.at(*steps))

    def joined(self) -> Iterator["Node"]:
        """What `$ref` and `allOf` add."""
        if not isinstance(self.written, dict) or not self.keywords.keys() & {"$ref", "allOf"}:
            return
        if (name := referenced_name(self.written)) is not None:
            if "$ref" in self.keywords:
                yield self.side.named(name)
            else:  # The view has put the target last in `allOf`.
                at = pointer(*split_pointer(self.written["$ref"]))
                yield Node(
                    self.side, self.keywords["allOf"][-1], self.side.api.schemas.named[name], at
                )
        yield from (self.child("allOf", i) for i in range(len(self.written.get("allOf", ()))))


@dataclass(frozen=True, eq=False)
class Group:
    """All the schemas that one value has to fit."""

    nodes: tuple[Node, ...]
    pointer: str
    """Where to report what has no keyword of its own."""

    @classmethod
    def of(cls, nodes: Iterable[Node], otherwise: str = "") -> "Group":
        found: dict[str, Node] = {}
        pending = list(nodes)
        for node in pending:
            if found.setdefault(node.pointer, node) is node:
                pending += node.joined()
        # A lone reference says less about where to look than its target.
        telling = (each.pointer for each in found.values() if each.keywords.keys() != {"$ref"})
        return cls(tuple(found.values()), next(telling, otherwise))

    @property
    def term(self) -> t.Term:
        return t.all_of(node.term for node in self.nodes)

    def stating(self, keyword: str) -> list[Node]:
        return [node for node in self.nodes if node.states(keyword)]

    def names(self, keyword: str) -> dict[str, list[Node]]:
        """The names under `properties`, `patternProperties` or `required`, and who lists them."""
        found: dict[str, list[Node]] = {}
        for node in self.stating(keyword):
            for name in node.keywords[keyword]:
                found.setdefault(name, []).append(node)
        return found
