"""Compares how the live version and the candidate declare an effect of the same name."""

from functools import cached_property

from skillc.core.contract.effects import declared_effects, effects_of
from skillc.core.contract.model import Api, Contract, Operation, Query
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import Schema, with_subschemas
from skillc.core.schema.views import Direction, standalone, view
from skillc.core.wire.messages import Arguments
from skillc.runtime.audit.masking import mask, mask_arguments

EffectKey = tuple[str, str]
"""The kind and the name."""

_PROSE = ("title", "description", "example", "examples", "deprecated", "$comment")


class Declaration:
    """One version's query, or operation of an upstream or of another skill."""

    def __init__(self, contract: Contract, kind: str, name: str, writes: bool) -> None:
        self.writes = writes
        self.api: Api = contract
        self.target: Query | Operation
        self.statement: object
        """The SQL, or the method and path. Two declarations do the same if these are equal."""
        if kind == "query":
            assert contract.database
            query = self.target = contract.database.queries[name]
            self.statement = writes, query.sql.strip(), query.sources, contract.database.role
        else:
            owner, _, operation = name.partition(".")
            self.api = (contract.upstreams if kind == "upstream" else contract.skills)[owner]
            self.target = self.api.operations[operation]
            self.statement = writes, self.target.method, self.target.path

    @cached_property
    def schemas(self) -> object:
        """The schemas of the arguments and the result, without descriptions and examples."""
        target = self.target
        if isinstance(target, Query):
            params = {name: _plain(one, "request") for name, one in target.params.items()}
            columns = {name: _plain(one, "response") for name, one in target.columns.items()}
            return params, columns, target.rows
        return (
            [(one.location, one.name, one.required) for one in target.parameters],
            [response.status for response in target.responses],
            [_plain(owner.schema, "request") for owner in target.schema_owners("request")],
            [_plain(owner.schema, "response") for owner in target.schema_owners("response")],
        )

    def masked(self, arguments: Json) -> Json:
        if isinstance(self.target, Query):
            params = self.target.params
            return {name: mask(params[name], arguments[name]) for name in params.keys() & arguments}
        return mask_arguments(self.target, arguments) if isinstance(arguments, Arguments) else None


class Declarations:
    """The effects of the live version and of the candidate."""

    def __init__(self, live: Contract, candidate: Contract) -> None:
        self.live, self.candidate = _declarations(live), _declarations(candidate)
        self._allowed = {
            operation: {(effect.kind, effect.name) for effect in effects_of(candidate, operation)}
            for operation in candidate.operations.values()
        }
        self._has_same_schemas: dict[EffectKey, bool] = {}

    def allows(self, operation: Operation, key: EffectKey) -> bool:
        return key in self._allowed[operation]

    def has_same_statement(self, key: EffectKey) -> bool:
        before, after = self.live.get(key), self.candidate.get(key)
        return bool(before and after and before.statement == after.statement)

    def has_same_schemas(self, key: EffectKey) -> bool:
        if key not in self._has_same_schemas:
            before, after = self.live[key], self.candidate[key]
            # A vendor's schemas can be large, and its spec is mostly unchanged.
            is_same_spec = before.api.document == after.api.document
            self._has_same_schemas[key] = is_same_spec or before.schemas == after.schemas
        return self._has_same_schemas[key]


def _declarations(contract: Contract) -> dict[EffectKey, Declaration]:
    return {
        (effect.kind, effect.name): Declaration(contract, effect.kind, effect.name, effect.writes)
        for effect in declared_effects(contract)
    }


def _plain(schema: Schema, direction: Direction) -> Json:
    return _without_prose(standalone(view(schema, direction)))


def _without_prose(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key not in _PROSE}
    return with_subschemas(kept, lambda _, child: _without_prose(child))
