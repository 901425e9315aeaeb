"""Walks two versions of a schema side by side, pairing what describes the same value."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from skillc.compiler.diff import edits, rules
from skillc.compiler.diff.change import shown
from skillc.compiler.diff.edits import KeywordEdit, Side
from skillc.core.jsonvalue import pointer
from skillc.core.schema.model import Schema, referenced_name
from skillc.core.solver import terms as t
from skillc.core.solver.facts import IMPOSSIBLE
from skillc.core.solver.search import Search
from skillc.core.solver.translate import declared_names, matching

Within = Callable[[t.Term], t.Term]
"""Wraps a constraint on a property or an item, so that it constrains the parent value."""


@dataclass(frozen=True)
class Pair:
    """The old and the new schemas of one part of the value."""

    old: Side
    new: Side
    path: str = ""
    """A JSON Pointer into the value, with `*` for any item or any other key."""
    parent: "Pair | None" = None
    within: Within | None = None
    """None if the parent pair describes the same value, as a union does for its branches."""
    omissible: tuple[bool, bool] = (False, False)
    """Whether the value may be left out, in the old and in the new version."""
    split: frozenset[tuple[bool, str]] = frozenset()
    """The unions that are already split, each as (is in the new version, pointer)."""

    def loss(self, focus: t.Term, from_old: bool) -> t.Term:
        """The term for whole values that only one version allows, and that match `focus` here."""
        pair: Pair | None = self
        while pair is not None:
            allowing, refusing = (pair.old, pair.new) if from_old else (pair.new, pair.old)
            focus = t.all_of([allowing.term, t.negation(refusing.term), focus])
            if pair.within:
                focus = t.negation(pair.within(t.negation(focus)))
            pair = pair.parent
        return focus


class _Branch(NamedTuple):
    schema: Schema
    term: t.Term


@dataclass(frozen=True)
class _Union:
    pointer: str
    exclusive: bool
    branches: list[_Branch]


def explore(pair: Pair, search: Search) -> Iterator[KeywordEdit | Pair]:
    """The edits in this pair, and the pairs below it."""
    old, new = pair.old, pair.new
    if (old.term is t.NOTHING) != (new.term is t.NOTHING):
        yield edits.impossibility_edit(old, new)
    elif old.term is not t.NOTHING:
        before, after = _next_union(pair, False), _next_union(pair, True)
        if before or after:
            yield from _unions(pair, before, after, search)
        else:
            yield from edits.keyword_edits(old, new)
            yield from _members(pair)
            yield from _items(pair)


def has_no_union(pair: Pair) -> bool:
    return not (_next_union(pair, False) or _next_union(pair, True))


def _below(
    pair: Pair, key: str | int, old: list[Schema], new: list[Schema], within: Within
) -> Pair:
    sides = pair.old.of(old), pair.new.of(new, pair.new.pointer)
    return Pair(*sides, pair.path + pointer(key), pair, within)


def _members(pair: Pair) -> Iterator[KeywordEdit | Pair]:
    sides = old, new = pair.old, pair.new
    for name in old.properties | new.properties:
        if name in old.properties and name in new.properties:
            within = partial(t.member, name)
            below = _below(pair, name, old.properties[name], new.properties[name], within)
            yield replace(below, omissible=(name not in old.required, name not in new.required))
        else:
            yield edits.property_edit(old, new, name)
    for pattern in dict.fromkeys(key for part in (*old, *new) for key in part.pattern_properties):
        before, after = (
            [
                part.pattern_properties[pattern]
                for part in side
                if pattern in part.pattern_properties
            ]
            for side in sides
        )
        if before and after:
            yield _below(pair, "*", before, after, partial(t.members, matching(pattern)))
        else:
            what = f"patternProperties {'gained' if after else 'lost'} {shown(pattern)}"
            terms = (t.all_of(_matching_members(side, pattern)) for side in sides)
            at = after[0].pointer if after else new.pointer
            yield KeywordEdit(rules.OTHER_PROPERTIES, what, at, next(terms), next(terms))
    for keyword in (Schema.additional_properties, Schema.unevaluated_properties):
        before, after = old.all(keyword), new.all(keyword)
        if not before and not after:
            continue
        others = t.negation(t.any_of(map(declared_names, (*old, *new))))
        if before and after and all(schema.keywords for schema in before + after):
            yield _below(pair, "*", before, after, partial(t.members, others))
        elif (edit := edits.closing_edit(old, new, others, keyword)).old is not edit.new:
            yield edit


def _matching_members(side: Side, pattern: str) -> Iterator[t.Term]:
    for part in t.parts_of(side.term):
        if isinstance(part, t.Members):
            yield t.members(t.all_of([part.names, matching(pattern)]), part.values)


def _items(pair: Pair) -> Iterator[Pair]:
    prefix = max(pair.old.prefix_length, pair.new.prefix_length)
    for index in range(prefix + 1):
        old, new = pair.old.of_item(index), pair.new.of_item(index)
        if old or new:
            key, stop = (index, index + 1) if index < prefix else ("*", None)
            yield _below(pair, key, old, new, partial(t.items, index, stop))


def _next_union(pair: Pair, in_new: bool) -> _Union | None:
    side = pair.new if in_new else pair.old
    for part, keyword in side.unions():
        if (in_new, part.at(keyword)) not in pair.split:
            branches = [
                _Branch(schema, side.translator.term(schema)) for schema in part.get(keyword)
            ]
            return _Union(part.at(keyword), keyword is Schema.one_of, branches)
    return None


def _unions(
    pair: Pair, old: _Union | None, new: _Union | None, search: Search
) -> Iterator[KeywordEdit | Pair]:
    done = {(in_new, union.pointer) for in_new, union in ((False, old), (True, new)) if union}
    rest = replace(pair, split=pair.split | done)
    split_pair = replace(rest, parent=pair, within=None)
    gone, added = list(old.branches if old else ()), list(new.branches if new else ())
    if old and new:
        yield rest
        for before, after in _pairs(gone, added, search):
            sides = pair.old.of([before.schema]), pair.new.of([after.schema], after.schema.pointer)
            yield Pair(*sides, pair.path, pair, None, pair.omissible)
    else:
        # The version without a union is compared with each alternative that it has values for.
        plain, alternatives = (pair.new, gone) if old else (pair.old, added)
        for branch in list(alternatives):
            if search.find(plain.term, branch.term) is not IMPOSSIBLE:
                alternatives.remove(branch)
                side = pair.old if old else pair.new
                joined = side.of([branch.schema, *side], branch.schema.pointer)
                yield replace(split_pair, old=joined) if old else replace(split_pair, new=joined)
    at = new.pointer if new else pair.new.pointer
    for branch in gone:
        yield _alternative_edit(branch, at, added=False)
    for branch in added:
        yield _alternative_edit(branch, branch.schema.pointer, added=True)
    before_term, after_term = _exclusiveness(old), _exclusiveness(new)
    if before_term is not after_term:
        what = "the values that fit more than one alternative, which oneOf refuses, changed"
        yield KeywordEdit(rules.UNION, what, at, before_term, after_term)


def _exclusiveness(union: _Union | None) -> t.Term:
    terms = [branch.term for branch in union.branches] if union and union.exclusive else []
    return t.any_of([t.one_of(terms), t.negation(t.any_of(terms))])


def _alternative_edit(branch: _Branch, at: str, added: bool) -> KeywordEdit:
    others = t.negation(branch.term)
    terms: tuple[t.Term, t.Term] = (others, t.ANYTHING) if added else (t.ANYTHING, others)
    if branch.term is t.of_kind("null"):
        return KeywordEdit(
            rules.NULLABILITY, f"null is {'now' if added else 'no longer'} allowed", at, *terms
        )
    name = referenced_name(branch.schema.source) or shown(branch.schema.source)
    what = f"the alternative {name} was {'added' if added else 'removed'}"
    return KeywordEdit(rules.UNION, what, at, *terms)


def _pairs(old: list[_Branch], new: list[_Branch], search: Search) -> list[tuple[_Branch, _Branch]]:
    """Pairs the alternatives that correspond, and removes them from both lists."""

    def same_name(a: _Branch, b: _Branch) -> bool:
        return referenced_name(a.schema.source) == (referenced_name(b.schema.source) or "")

    def overlap(a: _Branch, b: _Branch) -> bool:
        return search.find(a.term, b.term) is not IMPOSSIBLE

    def likeness(a: _Branch, b: _Branch) -> int:
        return len(set(t.parts_of(a.term)) & set(t.parts_of(b.term)))

    pairs = []
    for correspond in (lambda a, b: a.term is b.term, same_name, overlap):
        for before in list(old):
            fitting = [branch for branch in new if correspond(before, branch)]
            if fitting:
                after = max(fitting, key=partial(likeness, before))
                old.remove(before)
                new.remove(after)
                pairs.append((before, after))
    return pairs
