"""Walks two versions of a schema side by side, pairing what describes the same value."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from skillc.diff import edits, rules
from skillc.diff.change import shown
from skillc.diff.edits import Edit
from skillc.diff.sides import Group, Node
from skillc.jsonvalue import pointer
from skillc.schema.model import referenced_name
from skillc.solver import terms as t
from skillc.solver.outcome import IMPOSSIBLE
from skillc.solver.search import Search
from skillc.solver.translate import declared_names, matching

Within = Callable[[t.Term], t.Term]
"""From a demand on a part to the same demand on the value around it."""


@dataclass(frozen=True)
class Position:
    old: Group
    new: Group
    path: str = ""
    """A JSON Pointer into the value, with `*` for any item or any other key."""
    parent: "Position | None" = None
    within: Within | None = None
    """None where the parent describes the same value."""
    omissible: tuple[bool, bool] = (False, False)
    """Whether the value may be left out, in the old and in the new version."""
    split: frozenset[tuple[bool, str]] = frozenset()
    """The unions that are dealt with: whether in the new version, and where."""

    def loss(self, focus: t.Term, from_old: bool) -> t.Term:
        """Fits a whole value that one version allows and the other refuses for `focus` here."""
        place: Position | None = self
        while place is not None:
            allowing, refusing = (place.old, place.new) if from_old else (place.new, place.old)
            focus = t.all_of([allowing.term, t.negation(refusing.term), focus])
            if place.within:
                focus = t.negation(place.within(t.negation(focus)))
            place = place.parent
        return focus


@dataclass(frozen=True)
class _Union:
    pointer: str
    exclusive: bool
    branches: list[Node]


def explore(place: Position, search: Search) -> Iterator[Edit | Position]:
    """The edits at this place, and the places below it."""
    old, new = place.old, place.new
    if (old.term is t.NOTHING) != (new.term is t.NOTHING):
        yield edits.impossibility_edit(old, new)
    elif old.term is not t.NOTHING:
        before, after = _next_union(place, False), _next_union(place, True)
        if before or after:
            yield from _unions(place, before, after, search)
        else:
            yield from edits.keyword_edits(old, new)
            yield from _members(place)
            yield from _items(place)


def is_settled(place: Position) -> bool:
    return not (_next_union(place, False) or _next_union(place, True))


def _below(
    place: Position, step: str | int, old: list[Node], new: list[Node], within: Within
) -> Position:
    groups = Group.of(old), Group.of(new, place.new.pointer)
    return Position(*groups, place.path + pointer(step), place, within)


def _members(place: Position) -> Iterator[Edit | Position]:
    groups = old, new = place.old, place.new
    were, are = old.names("properties"), new.names("properties")
    needed = old.names("required"), new.names("required")
    for name in were | are:
        nodes = [[n.child("properties", name) for n in each.get(name, ())] for each in (were, are)]
        if all(nodes):
            below = _below(place, name, nodes[0], nodes[1], partial(t.member, name))
            yield replace(below, omissible=(name not in needed[0], name not in needed[1]))
        else:
            yield edits.property_edit(old, new, name, (were | are)[name], added=name in are)
    were, are = old.names("patternProperties"), new.names("patternProperties")
    for text in were | are:
        nodes = [[n.child("patternProperties", text) for n in e.get(text, ())] for e in (were, are)]
        if all(nodes):
            yield _below(place, "*", nodes[0], nodes[1], partial(t.members, matching(text)))
        else:
            what = f"patternProperties {'gained' if text in are else 'lost'} {shown(text)}"
            terms = (t.all_of(_matching_members(group, text)) for group in groups)
            at = nodes[1][0].pointer if text in are else new.pointer
            yield Edit(rules.OTHER_PROPERTIES, what, at, next(terms), next(terms))
    for keyword in ("additionalProperties", "unevaluatedProperties"):
        nodes = [[node.child(keyword) for node in each.stating(keyword)] for each in groups]
        if not any(nodes):
            continue
        others = t.negation(t.any_of(declared_names(n.keywords) for g in groups for n in g.nodes))
        if all(nodes) and all(node.keywords for each in nodes for node in each):
            yield _below(place, "*", nodes[0], nodes[1], partial(t.members, others))
        elif (edit := edits.closing_edit(old, new, others, keyword)).old is not edit.new:
            yield edit


def _matching_members(group: Group, pattern: str) -> Iterator[t.Term]:
    for each in t.parts_of(group.term):
        if isinstance(each, t.Members):
            yield t.members(t.all_of([each.names, matching(pattern)]), each.values)


def _items(place: Position) -> Iterator[Position]:
    def at(group: Group, index: int) -> Iterator[Node]:
        for node in group.nodes:
            if index < len(node.keywords.get("prefixItems", ())):
                yield node.child("prefixItems", index)
            elif node.states("items"):
                yield node.child("items")

    nodes = (*place.old.nodes, *place.new.nodes)
    prefix = max((len(node.keywords.get("prefixItems", ())) for node in nodes), default=0)
    for index in range(prefix + 1):
        old, new = list(at(place.old, index)), list(at(place.new, index))
        if old or new:
            step, stop = (index, index + 1) if index < prefix else ("*", None)
            yield _below(place, step, old, new, partial(t.items, index, stop))


def _next_union(place: Position, in_new: bool) -> _Union | None:
    for node, keyword in product((place.new if in_new else place.old).nodes, ("oneOf", "anyOf")):
        if node.states(keyword) and (in_new, node.at(keyword)) not in place.split:
            branches = [node.child(keyword, i) for i in range(len(node.keywords[keyword]))]
            return _Union(node.at(keyword), keyword == "oneOf", branches)
    return None


def _unions(
    place: Position, old: _Union | None, new: _Union | None, search: Search
) -> Iterator[Edit | Position]:
    done = {(in_new, each.pointer) for in_new, each in ((False, old), (True, new)) if each}
    rest = replace(place, split=place.split | done)
    branch = replace(rest, parent=place, within=None)
    gone, added = list(old.branches if old else ()), list(new.branches if new else ())
    if old and new:
        yield rest
        for before, after in _pairs(gone, added, search):
            groups = Group.of([before]), Group.of([after], after.pointer)
            yield Position(*groups, place.path, place, None, place.omissible)
    else:
        # The version without a union is compared with each alternative that it has values for.
        plain, alternatives = (place.new, gone) if old else (place.old, added)
        for node in list(alternatives):
            if search.find(plain.term, node.term) is not IMPOSSIBLE:
                alternatives.remove(node)
                joined = Group.of([node, *(place.old if old else place.new).nodes], node.pointer)
                yield replace(branch, old=joined) if old else replace(branch, new=joined)
    at = new.pointer if new else place.new.pointer
    for node in gone:
        yield _alternative_edit(node, at, added=False)
    for node in added:
        yield _alternative_edit(node, node.pointer, added=True)
    before_term, after_term = _exclusiveness(old), _exclusiveness(new)
    if before_term is not after_term:
        what = "the values that fit more than one alternative, which oneOf refuses, changed"
        yield Edit(rules.UNION, what, at, before_term, after_term)


def _exclusiveness(union: _Union | None) -> t.Term:
    terms = [node.term for node in union.branches] if union and union.exclusive else []
    return t.any_of([t.one_of(terms), t.negation(t.any_of(terms))])


def _alternative_edit(node: Node, at: str, added: bool) -> Edit:
    others = t.negation(node.term)
    terms: tuple[t.Term, t.Term] = (others, t.ANYTHING) if added else (t.ANYTHING, others)
    if node.term is t.of_kind("null"):
        return Edit(
            rules.NULLABILITY, f"null is {'now' if added else 'no longer'} allowed", at, *terms
        )
    name = referenced_name(node.written) or shown(node.written)
    what = f"the alternative {name} was {'added' if added else 'removed'}"
    return Edit(rules.UNION, what, at, *terms)


def _pairs(old: list[Node], new: list[Node], search: Search) -> list[tuple[Node, Node]]:
    """Takes the alternatives that correspond out of both lists."""

    def same_name(a: Node, b: Node) -> bool:
        return referenced_name(a.written) == (referenced_name(b.written) or "")

    def overlap(a: Node, b: Node) -> bool:
        return search.find(a.term, b.term) is not IMPOSSIBLE

    def likeness(a: Node, b: Node) -> int:
        return len(set(t.parts_of(a.term)) & set(t.parts_of(b.term)))

    pairs = []
    for correspond in (lambda a, b: a.term is b.term, same_name, overlap):
        for before in list(old):
            fitting = [each for each in new if correspond(before, each)]
            if fitting:
                after = max(fitting, key=partial(likeness, before))
                old.remove(before)
                new.remove(after)
                pairs.append((before, after))
    return pairs
