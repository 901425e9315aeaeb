"""Links a call's record to the people in its request, its answer and its effects."""

import logging
import os
from collections.abc import Iterable

from skillc.audit.records import CallRecord, Log
from skillc.audit.subjects import (
    KEY_VARIABLE,
    Pseudonyms,
    arguments_subjects,
    reply_subjects,
    subjects_in,
)
from skillc.contract.model import Contract, Operation
from skillc.effects.port import Effects, Payload
from skillc.jsonvalue import descendants
from skillc.schema.model import Schema
from skillc.wire.messages import Arguments, Reply

MAX_LINKS = 10_000

_console = logging.getLogger("skillc")


class Linker:
    def __init__(self, contract: Contract, pseudonyms: Pseudonyms) -> None:
        self._contract, self._pseudonyms = contract, pseudonyms

    @classmethod
    def for_service(cls, contract: Contract, log: Log | None) -> "Linker | None":
        """None if no log is kept, the spec marks nothing, or there is no key."""
        if log is None or getattr(log, "is_scratch", False):
            return None
        nodes = descendants(contract.document)
        if not any(
            isinstance(node, dict) and node.get(Schema.subject.name) is True for node in nodes
        ):
            return None
        if pseudonyms := Pseudonyms.configured(os.environ):
            return cls(contract, pseudonyms)
        _console.warning(
            "%s has x-subject, but %s is not set, so no call is linked to a person",
            *(contract.skill_id, KEY_VARIABLE),
        )
        return None

    def request(self, record: CallRecord, operation: Operation, arguments: Arguments) -> None:
        self._add(record, arguments_subjects(operation, arguments))

    def reply(self, record: CallRecord, operation: Operation, reply: Reply) -> None:
        self._add(record, reply_subjects(operation, reply))

    def effect(
        self, record: CallRecord, kind: str, name: str, payload: Payload, *, is_answer: bool
    ) -> None:
        """The names and the payload come from a handler, and are not checked yet."""
        contract = self._contract
        if not isinstance(name, str):
            return
        if kind == "query" and contract.database and name in contract.database.queries:
            query = contract.database.queries[name]
            for row in payload if isinstance(payload, list) else [payload]:
                for key, schema in (query.columns if is_answer else query.params).items():
                    if isinstance(row, dict):
                        self._add(record, subjects_in([schema], row.get(key)))
        elif kind in ("upstream", "skill"):
            owner, _, call = name.partition(".")
            api = (contract.upstreams if kind == "upstream" else contract.skills).get(owner)
            if operation := api and api.operations.get(call):
                if isinstance(payload, Arguments):
                    self.request(record, operation, payload)
                elif isinstance(payload, Reply) and is_answer:
                    self.reply(record, operation, payload)

    def _add(self, record: CallRecord, values: Iterable[str]) -> None:
        for value in values:
            if len(record.subjects) >= MAX_LINKS:
                return
            if not isinstance(record.subjects, set):
                record.subjects = set(record.subjects)
            record.subjects.add(self._pseudonyms.of(value))
            if len(record.subjects) == MAX_LINKS:
                _console.warning("call %s: only %d people are linked", record.call_id, MAX_LINKS)


class LinkingEffects:
    """Links before an effect is sent, so that a write is logged with its people."""

    def __init__(self, linker: Linker, record: CallRecord, effects: Effects) -> None:
        self._linker, self._record, self._effects = linker, record, effects

    async def invoke(self, kind: str, name: str, arguments: Payload = None) -> Payload:
        self._linker.effect(self._record, kind, name, arguments, is_answer=False)
        answer = await self._effects.invoke(kind, name, arguments)
        self._linker.effect(self._record, kind, name, answer, is_answer=True)
        return answer
