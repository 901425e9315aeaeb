"""The changes between two versions of a schema, each with a proof, a witness or neither.

Whether anything breaks is decided for the whole value. Walking the parts only locates each change.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from random import Random

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, Witness, severity_rank, shown, transition
from skillc.compiler.diff.discriminators import discriminator_changes
from skillc.compiler.diff.edits import KeywordEdit, Side
from skillc.compiler.diff.pairs import Pair, explore, has_no_union
from skillc.core.contract.model import Api
from skillc.core.jsonvalue import Json
from skillc.core.samples import boundaries
from skillc.core.schema.model import Schema
from skillc.core.schema.validator import validator_for
from skillc.core.schema.views import Direction, view
from skillc.core.solver import terms as t
from skillc.core.solver.facts import IMPOSSIBLE, Found, Outcome
from skillc.core.solver.search import Search
from skillc.core.solver.translate import Translator, link

_MAX_PAIRS = 50_000
SEVERAL_KEYWORDS = "several keywords changed"

_MAX_VISITS = 3
"""The limit for each pair of changed schemas. A union may hide a change in only some places."""
_MAX_BOUNDARIES = 300
_MEANING_RULES = (rules.DEFAULT.id, rules.DISCRIMINATOR.id)
"""These change what a valid value means, and not which values are valid."""
_AFFECTED: dict[Direction, str] = {
    "request": "callers that send such a value",
    "response": "callers that rely on the old schema",
}
_AFFECTED_BY_REQUIRED: dict[Direction, str] = {
    "request": "callers that leave it out",
    "response": "callers that read it",
}


class SchemaComparer:
    """Compares the schemas of two documents, as requests or as responses."""

    def __init__(self, old: Api, new: Api, direction: Direction) -> None:
        self._old, self._new, self.direction = old, new, direction
        self._from_old = direction == "request"
        self._search = Search()
        self._same_names: dict[str, bool] = {}
        self._unchanged: set[object] = set()
        """Pairs with nothing to report at or below them, wherever they are used."""

    def changes(
        self, old: Schema, new: Schema, place: str, omissible: tuple[bool, bool] = (False, False)
    ) -> list[Change]:
        if self._is_untouched(old, new):
            return []
        try:
            changes = self._compare(old, new, omissible)
        except (t.TooComplexError, RecursionError):
            what, impact = (
                "the schema changed, and is too complex to compare",
                Impact.POSSIBLY_BREAKING,
            )
            changes = [
                Change(rules.SCHEMA.id, impact, "", what, new.pointer, _AFFECTED[self.direction])
            ]
        return [
            replace(change, place=f"{place} at {change.place}" if change.place else place)
            for change in changes
        ]

    def _compare(self, old: Schema, new: Schema, omissible: tuple[bool, bool]) -> list[Change]:
        before = Side(self._translators[0], [view(old, self.direction)])
        after = Side(self._translators[1], [view(new, self.direction)], new.pointer)
        top = Pair(before, after, omissible=omissible)
        outcome = self._search.find(top.loss(t.ANYTHING, self._from_old))
        opposite = self._search.find(top.loss(t.ANYTHING, not self._from_old))
        differs = outcome is not IMPOSSIBLE or opposite is not IMPOSSIBLE
        found: dict[tuple[str, str, str], Change] = {}
        for change in self._walk(top, old, new, outcome if differs else None):
            key = change.rule, change.pointer, change.what
            found[key] = min(found.get(key, change), change, key=severity_rank)
        changes = [change for change in found.values() if change.rule not in _MEANING_RULES]
        if differs and not changes:
            what = "the schema changed"
            changes = [Change(rules.SCHEMA.id, Impact.SAFE, "", what, top.new.pointer)]
        if outcome is not IMPOSSIBLE and not any(change.witness for change in changes):
            changes = self._blame(
                changes, self._witness(outcome, old, new) or self._probe(old, new)
            )
        return changes + [change for change in found.values() if change.rule in _MEANING_RULES]

    def _blame(self, changes: list[Change], witness: Witness | None) -> list[Change]:
        """Marks the edits that may be the cause, when the whole schema is not proven safe."""
        suspects = [change for change in changes if change.breaks] or changes
        impact = Impact.BREAKING if witness else Impact.POSSIBLY_BREAKING
        affected = _AFFECTED[self.direction]
        if len(suspects) == 1:
            own = suspects[0].affected or affected
            blamed = replace(suspects[0], impact=impact, affected=own, witness=witness)
            return [blamed if change is suspects[0] else change for change in changes]
        unsure = Impact.POSSIBLY_BREAKING
        changes = [
            replace(change, impact=unsure, affected=change.affected or affected)
            if change in suspects
            else change
            for change in changes
        ]
        together = replace(suspects[0], rule=rules.SCHEMA.id, what=SEVERAL_KEYWORDS)
        return changes + [
            replace(together, impact=impact, affected=affected, witness=witness)
        ] * bool(witness)

    def _walk(
        self, top: Pair, old: Schema, new: Schema, outcome: Outcome | None
    ) -> Iterator[Change]:
        """Yields each part's changes. `outcome` is None if both versions allow the same values."""
        pending, visits = deque([top]), Counter[object]()
        equal, is_unchanged = set[object](), True
        while pending:
            pair = pending.popleft()
            nodes = (tuple(n.pointer for n in side) for side in (pair.old, pair.new))
            key = (*nodes, pair.split, pair.omissible)
            visits[key] += 1
            if key in equal or key in self._unchanged or visits[key] > _MAX_VISITS:
                continue
            if pair.old.term is pair.new.term:
                equal.add(key)
            if len(visits) > _MAX_PAIRS:
                what = "the schema is too large for all its defaults to be compared"
                yield Change(rules.DEFAULT.id, Impact.POSSIBLY_BREAKING, "", what, new.pointer)
                return
            tags = discriminator_changes(pair, self._old, self._new, self._search)
            for change in (*self._default(pair), *tags):
                is_unchanged = False
                yield change
            for item in explore(pair, self._search):
                if isinstance(item, Pair):
                    pending.append(item)
                elif item.always_listed or outcome is not None:
                    is_unchanged &= not item.always_listed
                    yield from self._classified(pair, item, old, new, outcome is IMPOSSIBLE)
        if is_unchanged:
            self._unchanged |= equal

    def _classified(
        self, pair: Pair, edit: KeywordEdit, old: Schema, new: Schema, safe: bool
    ) -> Iterator[Change]:
        def loss(from_old: bool) -> Outcome:
            focus = t.negation(edit.new if from_old else edit.old)
            return self._search.find(pair.loss(focus, from_old))

        change = Change(edit.rule.id, Impact.SAFE, pair.path, edit.what, edit.pointer)
        if edit.always_listed:
            yield change
        elif not safe and (outcome := loss(self._from_old)) is not IMPOSSIBLE:
            witness = self._witness(outcome, old, new)
            impact = Impact.BREAKING if witness else Impact.POSSIBLY_BREAKING
            affected = _AFFECTED_BY_REQUIRED if edit.rule is rules.REQUIRED else _AFFECTED
            yield replace(change, impact=impact, affected=affected[self.direction], witness=witness)
        elif loss(not self._from_old) is not IMPOSSIBLE:
            yield change

    def _default(self, pair: Pair) -> Iterator[Change]:
        old_entries, new_entries = (
            pair.old.having(Schema.default)[:1],
            pair.new.having(Schema.default)[:1],
        )
        before, after = ([node.default for node in parts] for parts in (old_entries, new_entries))
        if (
            not (old_entries or new_entries)
            or t.among(before) is t.among(after)
            or not has_no_union(pair)
        ):
            return
        if not pair.omissible[0 if self._from_old else 1] or not (old_entries or self._from_old):
            impact = Impact.SAFE
        else:
            impact = Impact.BREAKING if old_entries and new_entries else Impact.POSSIBLY_BREAKING
        what = transition(
            "the default", *(shown(*value) if value else None for value in (before, after))
        )
        at = new_entries[0].at(Schema.default) if new_entries else pair.new.pointer
        affected = "callers that leave it out" if self._from_old else "callers that fill it in"
        yield Change(rules.DEFAULT.id, impact, pair.path, what, at, affected)

    def _witness(self, outcome: Outcome, old: Schema, new: Schema) -> Witness | None:
        """The value that the search found, if the validators of both versions confirm it."""
        if not isinstance(outcome, Found):
            return None
        before = validator_for(old, self.direction).accepts(outcome.value)
        after = validator_for(new, self.direction).accepts(outcome.value)
        confirmed = before is self._from_old and after is not before
        return Witness(outcome.value, self.direction) if confirmed else None

    def _probe(self, old: Schema, new: Schema) -> Witness | None:
        """Tries the values on each side of every keyword, where the search has no answer."""
        for root in (old, new):
            values = boundaries(root, self.direction, Random(0), repeats=False)
            for boundary in islice(values, _MAX_BOUNDARIES):
                if witness := self._witness(Found(boundary.value), old, new):
                    return witness
        return None

    def _is_untouched(self, old: Schema, new: Schema) -> bool:
        return is_same(old.source, new.source) and all(map(self._is_same_name, old.reachable()))

    def _is_same_name(self, name: str) -> bool:
        if name not in self._same_names:
            old, new = self._old.schemas.definitions[name], self._new.schemas.definitions.get(name)
            self._same_names[name] = is_same(old, new)
        return self._same_names[name]

    @cached_property
    def _translators(self) -> list[Translator]:
        translators = [
            Translator(
                view(owner.schema, self.direction)
                for operation in api.operations.values()
                for owner in operation.schema_owners(self.direction)
            )
            for api in (self._old, self._new)
        ]
        link(*translators)
        return translators


def is_same(old: Json, new: Json) -> bool:
    """Compares two values as JSON does. Python would treat 1 and True as equal."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(is_same(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(is_same, old, new))
    return isinstance(old, bool) == isinstance(new, bool) and bool(old == new)
