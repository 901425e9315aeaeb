"""Links a call's record to the people in its request, its answer and its effects."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress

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
    subjects_in,
)
from skillc.runtime.effects.callers import Principal, caller_values
from skillc.runtime.effects.port import Payload
from skillc.runtime.effects.session import Session

_console = logging.getLogger("skillc")


class Linker:
    def __init__(self, contract: Contract, pseudonyms: Pseudonyms) -> None:
        self._contract, self._pseudonyms = contract, pseudonyms

    @classmethod
    def for_service(cls, contract: Contract, log: Log | None) -> "Linker | None":
        """None if no log is kept, or the spec marks nothing. Raises if the log needs a key."""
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

    def caller(self, record: CallRecord, name: str, caller: Principal | None) -> None:
        """Links the values that `x-from` fills in for the query of this name."""
        database = self._contract.database
        if query := database and isinstance(name, str) and database.queries.get(name):
            with suppress(Problem):  # The query then refuses this caller.
                self.effect(record, "query", name, caller_values(query, caller), is_answer=False)

    def effect(
        self, record: CallRecord, kind: str, name: str, payload: Payload, *, is_answer: bool
    ) -> None:
        """The names and the payload come from a handler, and are not checked yet."""
        contract = self._contract
        if not isinstance(name, str):
            return
        if kind == "query" and contract.database and name in contract.database.queries:
            query = contract.database.queries[name]
            rows = payload if isinstance(payload, list) else [payload]
            for key, schema in (query.columns if is_answer else query.params).items():
                column = (row.get(key) for row in rows if isinstance(row, dict))
                self._add(record, subjects_in([schema], *column))
        elif kind in ("upstream", "skill"):
            owner, _, call = name.partition(".")
            api = (contract.upstreams if kind == "upstream" else contract.skills).get(owner)
            if operation := api and api.operations.get(call):
                if isinstance(payload, Arguments):
                    self.request(record, operation, payload)
                elif isinstance(payload, Reply) and is_answer:
                    self.reply(record, operation, payload)

    def _add(self, record: CallRecord, values: Iterable[str]) -> None:
        if not isinstance(record.subjects, Subjects):
            record.subjects, record.subject_key_id = Subjects(self._pseudonyms), self._pseudonyms.id
        record.subjects.extend(values)


class LinkingEffects:
    """Links before an effect is sent, so that a write is logged with its people."""

    def __init__(self, linker: Linker, record: CallRecord, session: Session) -> None:
        self._linker, self._record, self._session = linker, record, session

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        self._linker.effect(self._record, kind, name, arguments, is_answer=False)
        if kind == "query":
            self._linker.caller(self._record, name, self._session.caller)
        answer = await self._session.invoke(kind, name, arguments)
        self._linker.effect(self._record, kind, name, answer, is_answer=True)
        return answer
