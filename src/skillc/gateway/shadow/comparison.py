"""Finds where two runs of one call differ. What it returns is masked like the log."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from skillc.core.contract.effects import Effect, EffectKey
from skillc.core.contract.model import Api, Contract, Operation
from skillc.core.jsonvalue import ABSENT, Json
from skillc.core.schema.issues import ValidationIssue
from skillc.core.schema.model import JsonPath
from skillc.core.wire.messages import Reply
from skillc.core.wire.problems import Problem
from skillc.gateway.shadow.declarations import Declarations
from skillc.gateway.shadow.replay import RecordedEffect, as_plain, hashable
from skillc.registry.shadow_results import Difference
from skillc.runtime.audit.masking import enum_texts, mask_issues, mask_reply, summary
from skillc.runtime.effects.port import EffectRefused, Payload
from skillc.runtime.effects.provider import provider_class

_MAX_PLACES = 20

Found = tuple[Difference, tuple[Json, Json]]
"""A difference, with the live call's masked value and the candidate's."""


@dataclass
class Outcome:
    """What one version did with a call."""

    contract: Contract
    operation: Operation
    answer: Reply | Problem
    effects: Sequence[RecordedEffect] = ()
    error: Json = None
    """The error as it would be logged."""


def compare(
    live: Outcome, candidate: Outcome, declarations: Declarations
) -> dict[Difference, tuple[Json, Json]]:
    found: dict[Difference, tuple[Json, Json]] = {}
    for difference, values in (
        *_answer_differences(live, candidate),
        *_write_differences(live, candidate, declarations),
    ):
        found.setdefault(difference, values)
    return found


def _answer_differences(live: Outcome, candidate: Outcome) -> Iterator[Found]:
    before, after = live.answer, candidate.answer
    if _status(before) != _status(after):
        place = f"{_status(before)} to {_status(after)}"
        yield Difference("status", place=place), (before.status, candidate.error or after.status)
    elif isinstance(before, Reply) and isinstance(after, Reply):
        old, new = as_plain(before), as_plain(after)
        if paths := _differing_paths(old, new):
            masked = (
                mask_reply(live.operation, before),
                mask_reply(live.operation, after),
                mask_reply(candidate.operation, after),
            )
            listed = _enum_texts(live.contract, candidate.contract)
            for path in paths:
                place = _masked_place(path, live.contract, candidate.contract)
                yield (
                    Difference("answer", place=place),
                    _masked_values(path, old, new, masked, listed),
                )


def _status(answer: Reply | Problem) -> str:
    return f"{answer.status} {answer.code}" if isinstance(answer, Problem) else str(answer.status)


def _write_differences(
    live: Outcome, candidate: Outcome, declared: Declarations
) -> Iterator[Found]:
    """Ignores the writes that both made, in any order. Pairs the rest by name and position."""
    before = _lasting_writes(live.effects, declared.live)
    after = _lasting_writes(candidate.effects, declared.candidate)
    for key in dict.fromkeys([*before, *after]):
        name = key[1]
        if before[key] and after[key] and not declared.has_same_statement(key):
            yield Difference("write_changed", name, "definition"), (None, None)
        unmatched = _without(before[key], after[key]), _without(after[key], before[key])
        for old, new in zip_longest(*unmatched):
            if new is None:
                shown = _masked_arguments(declared.live[key], old.arguments)
                yield Difference("write_dropped", name), (shown, None)
            elif old is None:
                yield Difference("write_added", name), (None, summary(as_plain(new.arguments)))
            else:
                yield from _argument_differences(
                    old, new, declared.live[key], declared.candidate[key]
                )


def _argument_differences(
    old: RecordedEffect, new: RecordedEffect, live: Effect, candidate: Effect
) -> Iterator[Found]:
    before, after = as_plain(old.arguments), as_plain(new.arguments)
    masked = (
        _masked_arguments(live, old.arguments),
        _masked_arguments(live, new.arguments),
        _masked_arguments(candidate, new.arguments),
    )
    listed = _enum_texts(live.api, candidate.api)
    for path in _differing_paths(before, after):
        place = _masked_place(path, live.api, candidate.api)
        values = _masked_values(path, before, after, masked, listed)
        yield Difference("write_changed", old.key[1], place), values


def _lasting_writes(
    effects: Iterable[RecordedEffect], declared: Mapping[EffectKey, Effect]
) -> defaultdict[EffectKey, list[RecordedEffect]]:
    """Groups the writes by effect, without refused ones and failed or uncommitted queries."""
    # The first level holds the writes that last. Each open transaction adds a level.
    levels: list[list[RecordedEffect]] = [[]]
    for effect in effects:
        kind, name = effect.key
        if isinstance(effect.error, EffectRefused):
            continue
        if effect.key == ("transaction", "begin"):
            levels += [] if effect.error else [[]]
        elif kind == "transaction" and len(levels) > 1:
            inner = levels.pop()
            levels[-1] += inner if name == "commit" and not effect.error else []
        elif effect.key in declared and declared[effect.key].writes:
            if declared[effect.key].is_external:
                levels[0].append(effect)
            elif not effect.error:
                levels[-1].append(effect)
    by_key = defaultdict(list)
    for effect in levels[0]:
        by_key[effect.key].append(effect)
    return by_key


def _masked_arguments(effect: Effect, arguments: Payload) -> Json:
    return provider_class(effect.kind).masked(effect, arguments)


def _without(
    effects: Iterable[RecordedEffect], others: Iterable[RecordedEffect]
) -> Iterator[RecordedEffect]:
    unmatched = Counter(other.identity for other in others)
    for effect in effects:
        unmatched[effect.identity] -= 1
        if unmatched[effect.identity] < 0:
            yield effect


def _differing_paths(old: Json, new: Json) -> list[JsonPath]:
    """Lists where two values differ. Paths that are equal but for list indices count once."""
    seen: set[JsonPath] = set()

    def walk(old: Json, new: Json, path: JsonPath) -> Iterator[JsonPath]:
        if isinstance(old, dict) and isinstance(new, dict):
            for name in old | new:
                yield from walk(old.get(name, ABSENT), new.get(name, ABSENT), (*path, name))
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from walk(*pair, (*path, index))
        elif hashable(old) != hashable(new):
            general = tuple(0 if isinstance(step, int) else step for step in path)
            if general not in seen:
                seen.add(general)
                yield path

    return list(islice(walk(old, new, ()), _MAX_PLACES))


def _enum_texts(live: Api, candidate: Api) -> frozenset[str]:
    return enum_texts(live.schemas) | enum_texts(candidate.schemas)


def _masked_place(path: JsonPath, *specs: Api) -> str:
    """Formats a path. A key that neither spec names may be personal data, so it is masked."""
    steps = []
    for step in path:
        issues = [ValidationIssue((step,), "", "")]
        shown = [mask_issues(api, issues)[0]["location"] for api in specs]
        known = [text for text in shown if not text.startswith("/<key")]
        steps.append("/*" if isinstance(step, int) else min(known or shown, key=len))
    return "".join(steps)


def _masked_values(
    path: JsonPath, old: Json, new: Json, masked: tuple[Json, Json, Json], listed: Collection[str]
) -> tuple[Json, Json]:
    """Returns the old and the new value at `path`, as far as they may be shown.

    `masked` holds the old value masked by the live spec, and the new one masked by each spec. The
    candidate's spec is not approved yet, so a new value is shown only if both specs allow it.
    """
    old_shown, new_shown, new_shown_by_own = (_at(document, path) for document in masked)
    if new_shown != new_shown_by_own:
        new_shown = ABSENT
    return _shown(old_shown, _at(old, path), listed), _shown(new_shown, _at(new, path), listed)


def _shown(masked: Json, value: Json, listed: Collection[str]) -> Json:
    if value is ABSENT:
        return "<absent>"
    is_hidden = masked is ABSENT or isinstance(masked, dict | list)
    return summary(value, listed) if is_hidden else masked


def _at(document: Json, path: JsonPath) -> Json:
    """Returns the value at `path`, or ABSENT if masking has replaced one of its parents."""
    for step in path:
        members = dict(enumerate(document)) if isinstance(document, list) else document
        document = members.get(step, ABSENT) if isinstance(members, dict) else ABSENT
    return document
