"""Links a call's record to the people in its request, its answer and its effects."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress

from skillc.core.contract.effects import Effect, declared_effects
from skillc.core.contract.model import Contract, Operation
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import descendants
from skillc.core.schema.model import Schema
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.problems import Problem
from skillc.runtime.audit.records import CallRecord, Log
from skillc.runtime.audit.subjects import (
    KEY_VARIABLE,
    Pseudonyms,
    Subjects,
    arguments_subjects,
    reply_subjects,
)
from skillc.runtime.effects.callers import caller_values
from skillc.runtime.effects.port import Payload
from skillc.runtime.effects.provider import provider_class
from skillc.runtime.effects.session import Session

_console = logging.getLogger("skillc")


class Linker:
    def __init__(self, contract: Contract, pseudonyms: Pseudonyms) -> None:
        self.effects = {effect.key: effect for effect in declared_effects(contract)}
        self._pseudonyms = pseudonyms

    @classmethod
    def for_service(cls, contract: Contract, log: Log | None) -> "Linker | None":
        """Returns None without a log or an `x-subject`. Raises if the log lacks its key."""
        if log is None or getattr(log, "is_scratch", False):
            return None
        nodes = descendants(contract.document)
        if not any(
            isinstance(node, dict) and node.get(Schema.subject.name) is True for node in nodes
        ):
            return None
        if pseudonyms := Pseudonyms.configured(os.environ):
            return cls(contract, pseudonyms)
        if not hasattr(log, "stored_subject_key"):  # skillc cannot search a log of another kind.
            _console.warning("%s: without %s, no call is linked", contract.skill_id, KEY_VARIABLE)
            return None
        if pseudonyms := log.stored_subject_key():
            return cls(contract, pseudonyms)
        raise SkillcError(
            f"{contract.skill_id} has x-subject, so with a registry in PostgreSQL it needs "
            f"{KEY_VARIABLE}; `openssl rand -hex 32` makes one, and all servers need the same"
        )

    def request(self, record: CallRecord, operation: Operation, arguments: Arguments) -> None:
        self._add(record, arguments_subjects(operation, arguments))

    def reply(self, record: CallRecord, operation: Operation, reply: Reply) -> None:
        self._add(record, reply_subjects(operation, reply))

    def effect(
        self, record: CallRecord, effect: Effect, payload: Payload, *, is_answer: bool = False
    ) -> None:
        provider = provider_class(effect.kind)
        self._add(record, provider.subjects(effect, payload, is_answer=is_answer))

    def _add(self, record: CallRecord, values: Iterable[str]) -> None:
        if not isinstance(record.subjects, Subjects):
            record.subjects, record.subject_key_id = Subjects(self._pseudonyms), self._pseudonyms.id
        record.subjects.extend(values)


class LinkingEffects:
    """Links an effect's subjects before it is sent, so that a write's record has them."""

    def __init__(self, linker: Linker, record: CallRecord, session: Session) -> None:
        self._linker, self._record, self._session = linker, record, session

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        linker, record = self._linker, self._record
        # The kind and the name come from a handler, and may be of any type.
        is_named = isinstance(kind, str) and isinstance(name, str)
        if effect := is_named and linker.effects.get((kind, name)):
            linker.effect(record, effect, arguments)
            if effect.from_caller:
                with suppress(Problem):  # The effect then refuses this caller.
                    filled = caller_values(effect.from_caller, self._session.caller)
                    linker.effect(record, effect, filled)
        answer = await self._session.invoke(kind, name, arguments)
        if effect:
            linker.effect(record, effect, answer, is_answer=True)
        return answer
