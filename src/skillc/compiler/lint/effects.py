"""Rules for `x-effects`."""

import re
from collections.abc import Iterator

from skillc.compiler.lint_rule import lint_rule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.contract.effects import declared_effects, effects_by_name
from skillc.core.contract.model import READING_METHODS, Operation
from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import dumps, pointer


def _listed(spec: Spec) -> Iterator[tuple[Operation, str, str]]:
    """Each name in an `x-effects`, with its operation and its pointer."""
    for operation in spec.contract.operations.values():
        for index, name in enumerate(operation.effects or ()):
            yield operation, name, operation.pointer + pointer("x-effects", index)


@lint_rule(
    "effects-listed",
    "An operation without `x-effects` may use every effect of its skill, and is offered to models "
    "as a tool that does.",
    "list the queries and calls that its handler uses, or write x-effects: []",
    strictness=True,
)
def effects_listed(spec: Spec) -> Iterator[Finding]:
    if effects := declared_effects(spec.contract):
        for operation in spec.contract.operations.values():
            if operation.effects is None:
                message = f"{operation.name} has no x-effects, so it may use all of the skill's"
                usable = (effect for effect in effects if operation.writes or not effect.writes)
                listed = ", ".join(_as_yaml(effect.title) for effect in usable)
                hint = f"write x-effects: [{listed}], and keep only those that its handler uses"
                yield Finding(operation.pointer, message, hint)


def _as_yaml(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name) else dumps(name)


@lint_rule(
    "effect-unknown",
    "`x-effects` chooses from what `x-skill` declares.",
    "name a query, or a call as upstream.operationId",
)
def effect_unknown(spec: Spec) -> Iterator[Finding]:
    titles = [effect.title for effect in declared_effects(spec.contract)]
    for _, name, at in _listed(spec):
        if name not in effects_by_name(spec.contract):
            hint = suggestion(name, titles) if titles else ""
            yield Finding(at, f"x-skill declares no effect {name!r}", hint)


@lint_rule(
    "effect-writes",
    "Caches, retries and `skillc fuzz` treat a GET, a HEAD, a QUERY and an operation with "
    "`x-writes: false` as harmless.",
    "move the write to another operation, or set x-writes: true",
)
def effect_writes(spec: Spec) -> Iterator[Finding]:
    for operation, name, at in _listed(spec):
        effect = effects_by_name(spec.contract).get(name)
        if effect and effect.writes and not operation.writes:
            is_reading = operation.method in READING_METHODS
            why = f"is a {operation.method}" if is_reading else "has x-writes: false"
            yield Finding(at, f"{name} writes, but {operation.name} {why}")


RULES = (effects_listed, effect_unknown, effect_writes)
