"""Serves one skill on loopback, with a scratch database and mocked upstreams."""

import asyncio
import json
import sys
import threading
from collections.abc import Collection, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any, TypeVar

import uvicorn
from starlette.requests import Request

from skillc.compiler.spec.load import load_spec
from skillc.core.contract.model import Contract
from skillc.core.diagnostics import Diagnostic, DiagnosticError, printable
from skillc.core.jsonvalue import Json
from skillc.core.project import Project
from skillc.core.wire.problems import Problem
from skillc.devserver.callers import sample_caller
from skillc.devserver.server import create_app, listen
from skillc.devserver.tracebacks import traceback_lines, unmasked_exception
from skillc.devserver.working_tree import (
    generated_contract,
    load_skill,
    use_whole_schema,
    with_called_skills,
)
from skillc.effects.database.runtime.provider import database_of
from skillc.runtime.audit.records import CallRecord
from skillc.runtime.caller import Caller
from skillc.runtime.effects.port import EffectRefused
from skillc.runtime.effects.resources import Resources
from skillc.runtime.pipeline.calls import Run
from skillc.runtime.pipeline.guards import Guards
from skillc.runtime.pipeline.memory_store import MemoryStore
from skillc.runtime.routing import link_skills

T = TypeVar("T")

_CALLER_HEADER = "X-Skillc-Test-Caller"
_RECORDS_KEPT = 10_000
_STOP_SECONDS = 10


def caller_headers(
    user: str, scopes: Collection[str] | None, claims: Mapping[str, Json] | None
) -> dict[str, str]:
    stated = [user, None if scopes is None else list(scopes), dict(claims or {})]
    return {_CALLER_HEADER: json.dumps(stated)}


def _report_unless_refused(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Ignores the refused effects of an abandoned task, which the call's record already lists."""
    if not isinstance(context.get("exception"), EffectRefused):
        loop.default_exception_handler(context)


class ScratchServer:
    """Runs in its own thread, ignores environment variables, and keeps its log in `records`."""

    is_scratch = True
    """Tells the pipeline that this log needs no pseudonyms for data subjects."""

    def __init__(
        self,
        project: Project,
        skill: str,
        *,
        mock: bool = False,
        seed: int = 0,
        failure_rate: float = 0,
        settings: Mapping[str, Json] | None = None,
        guarded: bool = True,
        prints_exceptions: bool = False,
        postgres: bool = False,
        runner: AbstractAsyncContextManager[Run] | None = None,
    ) -> None:
        """Without `guarded`, rate limits and idempotency keys have no effect.

        `runner` takes the place of the skill's handlers. The skills that it calls run here too,
        each with scratch resources of its own. With `postgres`, a portable skill gets PostgreSQL.
        """
        self.contract = _current_contract(project, project.select([skill])[0])
        self.records: dict[str, CallRecord] = {}
        self.exceptions: dict[str, Json] = {}
        """By call id, the exceptions of those records with their real messages."""
        self._prints_exceptions = prints_exceptions
        self.resources = Resources.scratch(
            self.contract, seed=seed, failure_rate=failure_rate, settings=settings
        )
        if postgres and self.contract.database:
            database_of(self.resources).prefers_postgres = True
        self.called = {
            name: Resources.scratch(_current_contract(project, name), seed=seed)
            for name in ([] if mock else with_called_skills(project, [skill])[1:])
        }
        self.all_resources = [self.resources, *self.called.values()]
        for resources in self.all_resources:
            use_whole_schema(project, resources)
        self.caller = sample_caller(*(resources.contract for resources in self.all_resources))
        """The caller of every request that does not state another."""
        load = partial(load_skill, project, mock=mock, log=self, identify=self._identify)
        routers = [load(one.contract.skill_id, resources=one) for one in self.all_resources]
        for router in routers:
            router.service.guards = Guards(MemoryStore()) if guarded else None
        if not mock:
            link_skills(*routers)
        self.services = [router.service for router in routers]
        self._router, self._runner = routers[0], runner
        app = create_app([self._router], log=self, identify=self._identify)
        config = uvicorn.Config(
            app, lifespan="off", log_config=None, log_level="error", timeout_graceful_shutdown=2
        )
        self._server, self._mock = uvicorn.Server(config), mock
        self._listener = listen(0)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/skills/{skill}"
        self._loop: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)

    def _run_loop(self) -> None:
        # Handlers get the selector loop on Windows too, as under `serve`.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.get_loop().set_exception_handler(_report_unless_refused)
            runner.run(self._serve())

    async def write(self, record: CallRecord) -> None:
        self.records[record.call_id] = record
        if len(self.records) > _RECORDS_KEPT:
            oldest = next(iter(self.records))
            del self.records[oldest]
            self.exceptions.pop(oldest, None)

    def note_problem(self, record: CallRecord, problem: Problem) -> None:
        if exception := unmasked_exception(record, problem):
            self.exceptions[record.call_id] = exception
            if self._prints_exceptions:
                title = f"{record.skill_id}.{record.operation} failed in call {record.call_id}:"
                lines = map(printable, [title, *traceback_lines(exception)])
                print(*lines, sep="\n", file=sys.stderr)

    def start(self) -> None:
        self._thread.start()
        self._loop.result()

    def run(self, work: Coroutine[Any, Any, T], timeout: float | None = None) -> T:
        """Runs a coroutine on the server's event loop, which owns the skill's resources."""
        return asyncio.run_coroutine_threadsafe(work, self._loop.result()).result(timeout)

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join(_STOP_SECONDS)  # A handler may block the thread forever.

    def _identify(self, request: Request) -> Caller:
        stated = request.headers.get(_CALLER_HEADER)
        return Caller(*json.loads(stated)) if stated else self.caller

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(self._listener.close)
            try:
                for resources in self.all_resources:
                    stack.push_async_callback(resources.aclose)
                    if not self._mock:
                        await resources.prepare()
                if self._runner:
                    self._router.run_handlers_with(await stack.enter_async_context(self._runner))
            except Exception as error:  # noqa: BLE001 - `start` raises it
                self._loop.set_exception(error)
                return
            self._loop.set_result(asyncio.get_running_loop())
            await self._server.serve([self._listener])


def _current_contract(project: Project, skill: str) -> Contract:
    contract, spec = generated_contract(project, skill), load_spec(project, skill, validate=False)
    if spec.contract.document != contract.document:
        message = f"the spec of {skill} has changed since its code was generated"
        hint = "run `skillc generate`"
        raise DiagnosticError(
            [Diagnostic("drift", message, spec.locate(""), hint=hint, skill=skill)]
        )
    return contract
