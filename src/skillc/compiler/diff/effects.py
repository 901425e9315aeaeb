"""Changes to the effects that a skill declares, and to those that each operation may use."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, transition
from skillc.compiler.diff.exposure import api_exposures, has_privacy_marks
from skillc.compiler.diff.operations import paired, title
from skillc.compiler.diff.personal_fields import Recipient, TableAccess
from skillc.core.contract.effects import Effect, effects_of
from skillc.core.contract.kinds import kinds_in
from skillc.core.contract.model import Contract, Operation
from skillc.core.jsonvalue import pointer


class KindReview(ABC):
    """A kind's `compiler.review.REVIEW`: what the diff and the data map say about its effects."""

    @abstractmethod
    def changes(self, old: Contract | None, new: Contract) -> Iterable[Change]:
        """What differs in the kind's declarations. Without `old`, all of them are new."""

    def exposures(self, old: Contract | None, new: Contract) -> Iterable[Change]:
        """The values of its effects that the log shows, and did not show before."""
        return ()

    def recipient(self, effect: Effect) -> Recipient | None:
        """Who gets the arguments of this effect, which is of this kind."""
        return None

    def tables(self, contract: Contract, effects: Iterable[Effect]) -> list[TableAccess]:
        """The tables that one operation uses. Its effects may be of any kind."""
        return []


def reviews_for(*contracts: Contract) -> dict[str, KindReview]:
    kinds = kinds_in(*(contract.document for contract in contracts))
    return {name: kind.load("compiler.review", "REVIEW") for name, kind in kinds.items()}


def effect_changes(old: Contract | None, new: Contract) -> Iterator[Change]:
    contracts = [old, new] if old else [new]
    reviews = reviews_for(*contracts).values()
    for review in reviews:
        yield from review.changes(old, new)
    for before, after in paired(old, new):
        if after:
            yield from _operation(old, before, new, after)
    if has_privacy_marks(*contracts):
        yield from api_exposures(old, new, "", "")
        for review in reviews:
            yield from review.exposures(old, new)


def _operation(
    old: Contract | None, before: Operation | None, new: Contract, after: Operation
) -> Iterator[Change]:
    def change(what: str, impact: Impact = Impact.REVIEW, key: str = "x-effects") -> Change:
        return Change(rules.EFFECTS.id, impact, title(after), what, after.pointer + pointer(key))

    marks = before and before.destructive, after.destructive
    if marks[0] != marks[1]:
        texts = (None if mark is None else str(mark).lower() for mark in marks)
        yield change(transition("x-destructive", *texts), key="x-destructive")
    if after.effects is None and (before.effects is None if before else old is None):
        return  # It may use all of the skill's effects, whose changes are reported once.
    had = {(e.kind, e.name): e for e in (effects_of(old, before) if old and before else ())}
    has = {(e.kind, e.name): e for e in effects_of(new, after)}
    if after.effects is None and has:
        yield change("has no x-effects, so it may use every effect of the skill")
    for key, effect in has.items():
        if key not in had or _risk(effect) > _risk(had[key]):
            does = ("reads", "adds rows", "writes, and is destructive")[_risk(effect)]
            yield change(f"may now use {effect.title} ({does})")
    if lost := [effect.title for key, effect in had.items() if key not in has]:
        yield change(f"may no longer use {', '.join(lost)}", Impact.SAFE)


def _risk(effect: Effect) -> int:
    return effect.writes + effect.is_destructive
