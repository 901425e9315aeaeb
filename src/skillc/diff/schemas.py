"""The changes between two versions of a schema, each with a proof, a witness or neither.

Whether anything breaks is decided for the whole value. The walk only says where and in what words.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from random import Random

from skillc.contract.model import Api
from skillc.diff import rules
from skillc.diff.change import Change, Impact, Witness, gravity, shown, transition
from skillc.diff.edits import Edit
from skillc.diff.places import Position, explore, is_settled
from skillc.diff.sides import Group, Root, Side
from skillc.jsonvalue import Json
from skillc.samples import boundaries
from skillc.schema.model import Schema
from skillc.schema.views import Direction
from skillc.solver import terms as t
from skillc.solver.outcome import IMPOSSIBLE, Found, Outcome
from skillc.solver.search import Search
from skillc.solver.translate import link

_MAX_PLACES = 50_000
_MAX_VISITS = 3
"""To one pair of changed schemas: a union may make up for a change in only some places."""
_MAX_BOUNDARIES = 300
_WHOM: dict[Direction, str] = {
    "request": "callers that send such a value",
    "response": "callers that rely on the old schema",
}


class SchemaComparer:
    """For the schemas of two documents, in one direction."""

    def __init__(self, old: Api, new: Api, direction: Direction) -> None:
        self._old, self._new, self.direction = old, new, direction
        self._from_old = direction == "request"
        self._search = Search()
        self._same_names: dict[str, bool] = {}
        self._quiet: set[object] = set()
        """Places with nothing to report at or below them, wherever they are used."""

    def changes(
        self, old: Root, new: Root, place: str, omissible: tuple[bool, bool] = (False, False)
    ) -> list[Change]:
        if self._is_untouched(old.schema, new.schema):
            return []
        try:
            changes = self._compare(old, new, omissible)
        except (t.TooComplex, RecursionError):
            what, impact = (
                "the schema changed, and is too complex to compare",
                Impact.POSSIBLY_BREAKING,
            )
            changes = [
                Change(rules.SCHEMA.id, impact, "", what, new.pointer, _WHOM[self.direction])
            ]
        return [replace(e, place=f"{place} at {e.place}" if e.place else place) for e in changes]

    def _compare(self, old: Root, new: Root, omissible: tuple[bool, bool]) -> list[Change]:
        before, after = self._sides[0].node(old), self._sides[1].node(new)
        top = Position(Group.of([before]), Group.of([after], new.pointer), omissible=omissible)
        verdict = self._search.find(top.loss(t.ANYTHING, self._from_old))
        opposite = self._search.find(top.loss(t.ANYTHING, not self._from_old))
        differs = verdict is not IMPOSSIBLE or opposite is not IMPOSSIBLE
        found: dict[tuple[str, str, str], Change] = {}
        for change in self._walk(top, old, new, verdict if differs else None):
            key = change.rule, change.pointer, change.what
            found[key] = min(found.get(key, change), change, key=gravity)
        changes = [each for each in found.values() if each.rule != rules.DEFAULT.id]
        if differs and not changes:
            what = "the schema changed"
            changes = [Change(rules.SCHEMA.id, Impact.SAFE, "", what, top.new.pointer)]
        if verdict is not IMPOSSIBLE and not any(each.witness for each in changes):
            changes = self._blame(
                changes, self._witness(verdict, old, new) or self._probe(old, new)
            )
        return changes + [each for each in found.values() if each.rule == rules.DEFAULT.id]

    def _blame(self, changes: list[Change], witness: Witness | None) -> list[Change]:
        """The whole is not proven safe, so the edits that may be the cause share its verdict."""
        suspects = [each for each in changes if each.breaks] or changes
        impact = Impact.BREAKING if witness else Impact.POSSIBLY_BREAKING
        whom = _WHOM[self.direction]
        if len(suspects) == 1:
            blamed = replace(suspects[0], impact=impact, whom=whom, witness=witness)
            return [blamed if each is suspects[0] else each for each in changes]
        unsure = Impact.POSSIBLY_BREAKING
        changes = [replace(e, impact=unsure, whom=whom) if e in suspects else e for e in changes]
        together = replace(suspects[0], rule=rules.SCHEMA.id, what="several keywords changed")
        return changes + [replace(together, impact=impact, whom=whom, witness=witness)] * bool(
            witness
        )

    def _walk(
        self, top: Position, old: Root, new: Root, verdict: Outcome | None
    ) -> Iterator[Change]:
        """`verdict` is None where both versions allow the same values."""
        pending, visits = deque([top]), Counter[object]()
        equal, is_quiet = set[object](), True
        while pending:
            place = pending.popleft()
            nodes = (tuple(n.pointer for n in each.nodes) for each in (place.old, place.new))
            key = (*nodes, place.split, place.omissible)
            visits[key] += 1
            if key in equal or key in self._quiet or visits[key] > _MAX_VISITS:
                continue
            if place.old.term is place.new.term:
                equal.add(key)
            if len(visits) > _MAX_PLACES:
                what = "the schema is too large for all its defaults to be compared"
                yield Change(rules.DEFAULT.id, Impact.POSSIBLY_BREAKING, "", what, new.pointer)
                return
            for change in self._default(place):
                is_quiet = False
                yield change
            for each in explore(place, self._search):
                if isinstance(each, Position):
                    pending.append(each)
                elif each.always_listed or verdict is not None:
                    is_quiet &= not each.always_listed
                    yield from self._judged(place, each, old, new, verdict is IMPOSSIBLE)
        if is_quiet:
            self._quiet |= equal

    def _judged(
        self, place: Position, edit: Edit, old: Root, new: Root, safe: bool
    ) -> Iterator[Change]:
        def loss(from_old: bool) -> Outcome:
            focus = t.negation(edit.new if from_old else edit.old)
            return self._search.find(place.loss(focus, from_old))

        change = Change(edit.rule.id, Impact.SAFE, place.path, edit.what, edit.pointer)
        if edit.always_listed:
            yield change
        elif not safe and (outcome := loss(self._from_old)) is not IMPOSSIBLE:
            witness = self._witness(outcome, old, new)
            impact = Impact.BREAKING if witness else Impact.POSSIBLY_BREAKING
            yield replace(change, impact=impact, whom=_WHOM[self.direction], witness=witness)
        elif loss(not self._from_old) is not IMPOSSIBLE:
            yield change

    def _default(self, place: Position) -> Iterator[Change]:
        were, are = place.old.stating("default")[:1], place.new.stating("default")[:1]
        before, after = ([node.keywords["default"] for node in each] for each in (were, are))
        if not (were or are) or t.among(before) is t.among(after) or not is_settled(place):
            return
        if not place.omissible[0 if self._from_old else 1] or not (were or self._from_old):
            impact = Impact.SAFE
        else:
            impact = Impact.BREAKING if were and are else Impact.POSSIBLY_BREAKING
        what = transition("the default", *(shown(*e) if e else None for e in (before, after)))
        at = are[0].at("default") if are else place.new.pointer
        whom = "callers that leave it out" if self._from_old else "callers that fill it in"
        yield Change(rules.DEFAULT.id, impact, place.path, what, at, whom)

    def _witness(self, outcome: Outcome, old: Root, new: Root) -> Witness | None:
        """Only what both versions' own validators confirm."""
        if not isinstance(outcome, Found):
            return None
        before = self._old.judge.validator(old.schema, self.direction).accepts(outcome.value)
        after = self._new.judge.validator(new.schema, self.direction).accepts(outcome.value)
        confirmed = before is self._from_old and after is not before
        return Witness(outcome.value, self.direction) if confirmed else None

    def _probe(self, old: Root, new: Root) -> Witness | None:
        """Tries the values on each side of every keyword, where the search has no answer."""
        for api, root in ((self._old, old), (self._new, new)):
            values = boundaries(api, root.schema, self.direction, Random(0), repeats=False)
            for boundary in islice(values, _MAX_BOUNDARIES):
                if witness := self._witness(Found(boundary.value), old, new):
                    return witness
        return None

    def _is_untouched(self, old: Schema, new: Schema) -> bool:
        return is_same(old, new) and all(map(self._is_same_name, self._old.schemas.reachable(old)))

    def _is_same_name(self, name: str) -> bool:
        if name not in self._same_names:
            old, new = self._old.schemas.named[name], self._new.schemas.named.get(name)
            self._same_names[name] = is_same(old, new)
        return self._same_names[name]

    @cached_property
    def _sides(self) -> tuple[Side, Side]:
        old, new = Side(self._old, self.direction), Side(self._new, self.direction)
        link(old.translator, new.translator)
        return old, new


def is_same(old: Json, new: Json) -> bool:
    """Python holds 1 and True equal; JSON does not."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(is_same(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(is_same, old, new))
    return isinstance(old, bool) == isinstance(new, bool) and bool(old == new)
