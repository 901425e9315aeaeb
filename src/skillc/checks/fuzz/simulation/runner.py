"""Makes calls in this process, each from a given state, and returns the state that follows."""

import json
import re
import time
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from random import Random
from typing import Any, TypeVar

from skillc.checks.fuzz.simulation.database import ObservedPostgres, Snapshot, observe
from skillc.checks.fuzz.simulation.history import (
    Exchange,
    Request,
    State,
    UpstreamWrite,
    idempotency_keys,
    upstream_key,
)
from skillc.checks.fuzz.simulation.scheduling import (
    ControlledCall,
    Controller,
    Fault,
    Interleaving,
    Step,
    Switch,
    Turn,
    current_call,
)
from skillc.core.contract.effects import effects_by_name
from skillc.core.contract.model import Api, Operation, RateLimit
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import ABSENT, Json, dumps
from skillc.core.project import Project
from skillc.core.samples import NoSampleError, sample_reply
from skillc.core.wire.messages import Arguments, Reply
from skillc.devserver.scratch import ScratchServer
from skillc.effects.database.runtime.provider import database_of
from skillc.effects.database.runtime.scratch_postgres import find_programs
from skillc.runtime.effects.port import UpstreamError
from skillc.runtime.pipeline.guards import Guards
from skillc.runtime.pipeline.memory_store import MemoryStore

T = TypeVar("T")

_TIMEOUT_MARGIN = 10
_CLOCK = re.compile(
    r"\b(now|\w+_timestamp)\s*\(|\bcurrent_(date|time)|\blocaltime|'now'", re.IGNORECASE
)


class _KeyStore(MemoryStore):
    """Has no rate limits, since they would hold back most calls."""

    async def take(self, bucket: str, limit: RateLimit) -> float:
        return 0

    @classmethod
    def copy_of(cls, store: MemoryStore) -> "_KeyStore":
        copy = cls()
        # A call changes only the entry that it adds itself.
        copy._keys = {prefix: dict(keys) for prefix, keys in store._keys.items()}
        return copy


@contextmanager
def started(project: Project, skill: str, settings: Json) -> Iterator["Runner"]:
    """Uses PostgreSQL for a portable skill too, since SQLite's one writer hides races."""

    def start(on_postgres: bool) -> ScratchServer:
        server = ScratchServer(project, skill, settings=settings, postgres=on_postgres)
        stack.callback(server.stop)
        server.start()
        return server

    with ExitStack() as stack:
        is_installed = bool(find_programs() and find_spec("psycopg"))
        why_not = "" if is_installed else "PostgreSQL or psycopg is not installed"
        try:
            server = start(is_installed)
        except SkillcError as error:
            server, why_not = start(False), f"on PostgreSQL, {error}"
        runner = Runner(server, why_not)
        for database in runner.databases:
            stack.callback(database.close)
        yield runner


class Runner:
    def __init__(self, server: ScratchServer, why_not_postgres: str) -> None:
        self._server, self.contract = server, server.contract
        self.default_user = server.caller
        self._services = server.services
        self._controller = Controller(server.services)
        self.databases = []
        for resources in server.all_resources:
            prefix = "" if resources is server.resources else f"{resources.contract.skill_id}:"
            if resources.contract.database:
                self.databases.append(observe(database_of(resources).url or "", prefix))
            for name, mock in resources.mocks.items():
                api = resources.contract.upstreams[name]
                for operation in api.operations.values():
                    title = f"{prefix}{name}.{operation.name}"
                    mock.answer(operation.name, partial(self._answer, title, api, operation))
        declared = self.contract.database
        own = self.databases[0] if declared else None
        self._postgres = own if isinstance(own, ObservedPostgres) else None
        self.on_postgres = self._postgres is not None
        self.why_not_postgres = why_not_postgres if declared and not self.on_postgres else ""
        if self._postgres:
            self._postgres.make_repeatable()
        self._invariants = declared.invariants if declared else {}
        # A pinned `ctx.now` would disagree with the database's clock.
        self.uses_real_clock = any(
            _CLOCK.search(dumps(one.contract.document["x-skill"].get("database")))
            for one in server.all_resources
        )
        self._requests: dict[ControlledCall, Request] = {}
        self._answers: dict[str, Reply] = {}
        self._sent: list[UpstreamWrite] = []
        self._variation = 0
        self._known_violations: dict[int, dict[str, list[Json]]] = {}
        self._data = self._snapshot()
        self.initial = State(self._data, self._violations(), (_KeyStore(),) * len(self._services))

    def call(self, state: State, request: Request, fault: Fault | None = None) -> State:
        self._restore(state)
        _, start = self._prepared(request, fault)
        return self._next(state, [self._run(start())])

    def committed_at_remote_steps(self, state: State, request: Request) -> list[Snapshot]:
        """What the call has committed each time that it asks an upstream or another skill."""
        found = []

        async def look(step: Step) -> None:
            if step.is_remote:
                found.append(self._snapshot())

        self._restore(state)
        control, start = self._prepared(request, None)
        control.before_step = look
        self._next(state, [self._run(start())])
        return found

    def overlap(
        self, state: State, first: Request, second: Request, switches: Collection[Switch]
    ) -> State:
        self._restore(state)
        calls = [self._prepared(request, None) for request in (first, second)]
        both = Interleaving(calls, self._postgres.is_lock_awaited if self._postgres else None)
        return self._next(state, self._run(both.run(switches)), both.turns)

    @contextmanager
    def varied(self, number: int) -> Iterator[None]:
        """Within the block, calls get other ids, times and sequence numbers."""
        self._variation = number
        try:
            yield
        finally:
            self._variation = 0

    def _prepared(
        self, request: Request, fault: Fault | None
    ) -> tuple[ControlledCall, Callable[[], Coroutine[Any, Any, Exchange]]]:
        now, seed = request.pinned
        now = (time.time() if self.uses_real_clock else now) + 61 * self._variation
        control = ControlledCall(fault, (now, seed + "~" * self._variation))
        self._requests[control] = request

        async def start() -> Exchange:
            self._controller.next_call = control
            answer = await self._services[0].call(
                request.operation, request.user, deepcopy(request.arguments)
            )
            error = self._server.records.pop(answer.call_id).error
            if exception := self._server.exceptions.pop(answer.call_id, None):
                error = error | {"exception": exception}
            if problem := answer.problem:
                outcome: Any = problem.status, None, {}, problem.code
            else:
                assert answer.reply
                outcome = answer.reply.status, plain(answer.reply.body), answer.reply.headers, ""
            status, body, headers, code = outcome
            return Exchange(request, fault, status, body, headers, code, error, control.steps)

        return control, start

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        longest = max(operation.timeout for operation in self.contract.operations.values())
        return self._server.run(work, 2 * longest + _TIMEOUT_MARGIN)

    def _answer(self, name: str, api: Api, operation: Operation, arguments: Arguments) -> Reply:
        """Answers as an upstream that carries out one write for each idempotency key."""
        control = current_call.get()
        request, keys = self._requests[control], idempotency_keys(arguments)
        key = f"{name} {upstream_key(arguments)}" if keys and operation.writes else ""
        if key in self._answers:
            return deepcopy(self._answers[key])
        if request.decline and request.decline.name == name:
            reply = request.decline.reply
        else:
            uses = sum(step.point.name == control.steps[-1].point.name for step in control.steps)
            try:
                reply = sample_reply(api, operation, Random(f"{request.seed} {name} {uses}"))
            except NoSampleError as error:
                raise UpstreamError(f"{name} cannot be mocked: {error}") from None
            if operation.writes:
                self._sent.append(UpstreamWrite(name, operation.method, _content(arguments, keys)))
        if key:
            self._answers[key] = reply
        return deepcopy(reply)

    def _restore(self, state: State) -> None:
        sequences = {name: n + 17 * self._variation for name, n in state.data.sequences.items()}
        wanted = replace(state.data, sequences=sequences) if self._variation else state.data
        for database in self.databases:
            database.restore(wanted, self._data)
        self._data = wanted
        self._stores = tuple(map(_KeyStore.copy_of, state.key_stores))
        for service, store in zip(self._services, self._stores, strict=True):
            service.guards = Guards(store)
        self._answers, self._sent = dict(state.upstream_answers), list(state.sent)
        self._requests.clear()

    def _next(self, state: State, exchanges: list[Exchange], turns: Collection[Turn] = ()) -> State:
        declared = effects_by_name(self.contract)
        names = (step.point.name for exchange in exchanges for step in exchange.steps)
        if any(declared[name].writes for name in names if name in declared):
            self._data = self._snapshot()
        return State(
            self._data,
            self._violations(),
            self._stores,
            self._answers,
            tuple(self._sent),
            state,
            tuple(exchanges),
            tuple(turns),
        )

    def _snapshot(self) -> Snapshot:
        parts = [database.snapshot() for database in self.databases]
        return Snapshot(
            {name: rows for part in parts for name, rows in part.tables.items()},
            {name: value for part in parts for name, value in part.sequences.items()},
        )

    def _violations(self) -> dict[str, list[Json]]:
        """In the database as it is. Many runs end with the same rows, so the result is kept."""
        if (key := hash(frozenset(self._data.rows))) not in self._known_violations:
            found = {n: self.databases[0].violations(one) for n, one in self._invariants.items()}
            self._known_violations[key] = {name: rows for name, rows in found.items() if rows}
        return self._known_violations[key]


def plain(value: Json) -> Json:
    """As a client's `json()` would give it. Bytes become text."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if value is ABSENT else json.loads(dumps(value))


def _content(arguments: Arguments, keys: Collection[str]) -> Json:
    body = arguments.body if arguments.form is ABSENT else arguments.form
    parts = [arguments.path, arguments.query, body if isinstance(body, dict) else {"body": body}]
    fields = {name: value for part in parts for name, value in part.items() if name not in keys}
    return json.loads(json.dumps(fields, default=str))
