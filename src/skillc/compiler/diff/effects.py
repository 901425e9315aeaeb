"""Changes to the effects that each operation may use, and to how rows are tied to the caller."""

from collections.abc import Iterator

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, transition
from skillc.compiler.diff.operations import paired, title
from skillc.compiler.diff.permissions import queries_of
from skillc.core.contract.effects import Effect, effects_of
from skillc.core.contract.model import Contract, Operation
from skillc.core.jsonvalue import pointer


def effect_changes(old: Contract | None, new: Contract) -> Iterator[Change]:
    for before, after in paired(old, new):
        if after:
            yield from _operation(old, before, new, after)
    yield from _row_security(old, new)
    yield from _sources(old, new)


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
        return  # Its gains are the skill's, which are reported once.
    had = {(e.kind, e.name): e for e in (effects_of(old, before) if old and before else ())}
    has = {(e.kind, e.name): e for e in effects_of(new, after)}
    if after.effects is None and has:
        yield change("has no x-effects, so it may use every effect of the skill")
    for key, effect in has.items():
        if key not in had or _power(effect) > _power(had[key]):
            does = ("reads", "adds rows", "writes, and is destructive")[_power(effect)]
            yield change(f"may now use {effect.title} ({does})")
    if lost := [effect.title for key, effect in had.items() if key not in has]:
        yield change(f"may no longer use {', '.join(lost)}", Impact.SAFE)


def _power(effect: Effect) -> int:
    return effect.writes + effect.is_destructive


def _row_security(old: Contract | None, new: Contract) -> Iterator[Change]:
    before, after = (one.database.role if one and one.database else None for one in (old, new))
    if before != after and new.database:
        what = transition("the row_security role", before, after)
        what += "" if after else ", so queries run as the database's own user for every caller"
        at = "/x-skill/database/row_security"
        yield Change(rules.DATABASE.id, Impact.REVIEW, "database", what, at)


def _sources(old: Contract | None, new: Contract) -> Iterator[Change]:
    for name, query in queries_of(new).items():
        earlier = queries_of(old).get(name)
        for param in query.params:
            before, after = earlier and earlier.sources.get(param), query.sources.get(param)
            if before != after:
                what = f"{param} comes from {after or 'the handler'}"
                what += f", and no longer from {before}" if before else ""
                at = query.pointer + pointer("params", param)
                yield Change(rules.QUERY.id, Impact.REVIEW, f"query {name}", what, at)
