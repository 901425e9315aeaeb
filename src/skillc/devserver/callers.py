"""Builds a caller for tests and fuzzing, with the id and claims that the queries need."""

from contextlib import suppress
from itertools import chain
from random import Random

from skillc.core.contract.effects import declared_effects
from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import Json
from skillc.core.samples import NoSampleError, sample
from skillc.core.schema.validator import validator_for
from skillc.devserver.working_tree import DEFAULT_USER
from skillc.runtime.caller import Caller

DEFAULT_UUID = "00000000-0000-4000-8000-000000000001"
"""The default user where `auth.uid()` or a parameter's schema needs a UUID."""


def sample_caller(*contracts: Contract) -> Caller:
    """A caller with every scope, and with a value for every `x-from`."""
    has_policies = any(contract.database and contract.database.role for contract in contracts)
    users = [DEFAULT_UUID] if has_policies else [DEFAULT_USER, DEFAULT_UUID]
    claims: dict[str, Json] = {}
    effects = chain.from_iterable(map(declared_effects, contracts))
    for source, schema in (one for effect in effects for one in effect.from_caller.values()):
        with suppress(NoSampleError):
            value = sample(schema, "request", Random(source), name=source.rpartition(".")[2])
            if source == "user_id":
                users = list(filter(validator_for(schema, "request").accepts, users)) or [
                    str(value)
                ]
            else:
                claims.setdefault(source.removeprefix("claims."), value)
    return Caller(users[0], None, claims)
