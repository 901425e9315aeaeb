"""Changes to a discriminator. It validates nothing, but says which class a value is read as."""

from collections.abc import Iterator
from itertools import combinations

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, shown, transition
from skillc.compiler.diff.edits import Side
from skillc.compiler.diff.pairs import Pair
from skillc.core.contract.model import Api
from skillc.core.jsonvalue import split_pointer
from skillc.core.schema.model import Schema, referenced_name
from skillc.core.solver.facts import IMPOSSIBLE
from skillc.core.solver.search import Search

_AFFECTED = "callers whose values are now read as another class"


def discriminator_changes(pair: Pair, old: Api, new: Api, search: Search) -> Iterator[Change]:
    before, after = (
        next(iter(side.having(Schema.discriminator)), None) for side in (pair.old, pair.new)
    )
    if before is None and after is None:
        return
    at = after.at(Schema.discriminator) if after else pair.new.pointer

    def change(what: str, if_deciding: Impact, otherwise: Impact = Impact.REVIEW) -> Change:
        impact = if_deciding if _has_overlap(pair.old, search) else otherwise
        return Change(rules.DISCRIMINATOR.id, impact, pair.path, what, at, _AFFECTED)

    names = [
        shown(schema.discriminator["propertyName"]) if schema else None
        for schema in (before, after)
    ]
    if before is None or after is None or names[0] != names[1]:
        yield change(transition("the discriminator", *names), Impact.POSSIBLY_BREAKING)
        return
    old_targets, new_targets = _targets(before), _targets(after)
    for tag in old_targets | new_targets:
        was, now = old_targets.get(tag), new_targets.get(tag)
        subject = "the default mapping" if tag is None else f"the mapping of {shown(tag)}"
        if was is None:
            yield change(f"{subject} to {now} was added", Impact.POSSIBLY_BREAKING, Impact.SAFE)
        elif now is None:
            yield change(f"{subject} to {was} was removed", Impact.POSSIBLY_BREAKING)
        # If neither version has both names, the schema was only renamed.
        elif was != now and (was in new.schemas.definitions or now in old.schemas.definitions):
            yield change(transition(subject, was, now), Impact.BREAKING)


def _targets(schema: Schema) -> dict[str | None, str]:
    """Maps each tag to its schema's name, and None to the default. A branch's name is a tag too."""
    mapping = schema.discriminator.get("mapping", {})
    targets: dict[str | None, str] = {tag: split_pointer(to)[-1] for tag, to in mapping.items()}
    for branch in (*schema.one_of, *schema.any_of):
        if (name := referenced_name(branch.source)) and name not in targets.values():
            targets.setdefault(name, name)
    if isinstance(default := schema.discriminator.get("defaultMapping"), str):
        targets[None] = default.rpartition("/")[2]
    return targets


def _has_overlap(side: Side, search: Search) -> bool:
    """Whether a valid value may fit two branches, so that only its tag decides its class."""
    return any(
        search.find(*map(side.translator.term, branches)) is not IMPOSSIBLE
        for part in side
        for branches in combinations(part.any_of, 2)
    )
