"""Compares how the live version and the candidate declare an effect of the same name."""

from skillc.core.contract.effects import EffectKey, declared_effects, effects_of
from skillc.core.contract.model import Contract, Operation
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import Schema, with_subschemas
from skillc.core.schema.views import Direction, standalone, view

_PROSE = ("title", "description", "example", "examples", "deprecated", "$comment")


class Declarations:
    """The effects of the live version and of the candidate."""

    def __init__(self, live: Contract, candidate: Contract) -> None:
        self.live = {effect.key: effect for effect in declared_effects(live)}
        self.candidate = {effect.key: effect for effect in declared_effects(candidate)}
        self._allowed = {
            operation: {effect.key for effect in effects_of(candidate, operation)}
            for operation in candidate.operations.values()
        }
        self._has_same_schemas: dict[EffectKey, bool] = {}

    def allows(self, operation: Operation, key: EffectKey) -> bool:
        return key in self._allowed[operation]

    def has_same_statement(self, key: EffectKey) -> bool:
        before, after = self.live.get(key), self.candidate.get(key)
        return bool(before and after and before.definition == after.definition)

    def has_same_schemas(self, key: EffectKey) -> bool:
        if key not in self._has_same_schemas:
            before, after = self.live[key], self.candidate[key]
            # A vendor's schemas can be large, and its spec is mostly unchanged.
            is_same_spec = before.api.document == after.api.document
            self._has_same_schemas[key] = is_same_spec or (
                before.signature(_plain) == after.signature(_plain)
            )
        return self._has_same_schemas[key]


def _plain(schema: Schema, direction: Direction) -> Json:
    return _without_prose(standalone(view(schema, direction)))


def _without_prose(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key not in _PROSE}
    return with_subschemas(kept, lambda _, child: _without_prose(child))
