"""Follows the registry's shadow runs: starts candidates, feeds them calls, reports results."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from secrets import token_hex

from skillc.core.contract.model import Operation
from skillc.core.errors import RefusedError, SkillcError
from skillc.core.jsonvalue import dumps
from skillc.core.wire.messages import Arguments
from skillc.gateway.shadow.calls import CandidateCall, LiveCall, is_unavailable
from skillc.gateway.shadow.declarations import Declarations
from skillc.gateway.versions import RunningVersion, VersionHost, failure_reason
from skillc.registry.connection import timestamp
from skillc.registry.shadow_results import ShadowResults
from skillc.registry.shadows import ShadowRun
from skillc.runtime.caller import Caller
from skillc.runtime.pipeline.calls import Answer
from skillc.runtime.pipeline.service import Service

_POLL_SECONDS = 0.25
_REPORT_SECONDS = 1
_RETRY_SECONDS = 15
_MAX_WAITING = 100
_BUSY_LOOP_SHARE = 0.75

_console = logging.getLogger("skillc")


class Shadow:
    """One shadow run on this gateway. It repeats one call at a time, and skips calls when busy."""

    def __init__(self, host: VersionHost, run: ShadowRun, live: RunningVersion, name: str) -> None:
        self.run, self.live = run, live
        self._host = host
        # A run that resumes must not overwrite the totals from before its pause.
        self._reporter = f"{name}/{token_hex(4)}"
        self._results = ShadowResults()
        self._reported, self._report_due = dumps(self._results.as_json()), 0.0
        self._waiting: asyncio.Queue[LiveCall] = asyncio.Queue(_MAX_WAITING)
        self.is_loop_busy = False
        self._task = asyncio.create_task(self._work())
        live.shadow = self.call

    async def call(
        self,
        operation: Operation,
        caller: Caller,
        arguments: Arguments | Callable[[], Awaitable[Arguments]],
    ) -> Answer:
        """Answers a live call, and queues it for the candidate if it is in the sample."""
        is_chosen = random.random() * 100 < self.run.percent
        if not (is_chosen and self._host.has_spare_capacity() and not self._waiting.full()):
            self._results.skipped += is_chosen
            return await Service.call(self.live, operation, caller, arguments)
        live = LiveCall(self.live, operation, caller)
        answer = live.answer = await live.call(operation, caller, arguments)
        if live.recorder:
            is_comparable = not is_unavailable(answer) and live.recorder.fits(answer.reply)
            if not is_comparable or self._waiting.full():
                self._results.skipped += 1
            else:
                self._waiting.put_nowait(live)
        return answer

    async def report(self, *, is_last: bool = False) -> None:
        if is_last or time.monotonic() >= self._report_due:
            self._report_due = time.monotonic() + _REPORT_SECONDS
            if (results := dumps(self._results.as_json())) != self._reported:
                await self._host.registry.report_shadow(self.run.run_id, self._reporter, results)
                self._reported = results

    async def aclose(self) -> None:
        self.live.shadow = None
        self._task.cancel()
        await asyncio.wait([self._task])
        self._results.skipped += self._waiting.qsize()
        with suppress(SkillcError):
            await self.report(is_last=True)

    async def _work(self) -> None:
        candidate = await self._start_candidate()
        try:
            declarations = Declarations(self.live.contract, candidate.contract)
            while True:
                await self._repeat(await self._waiting.get(), candidate, declarations)
        finally:
            self._host.retire(candidate)

    async def _repeat(
        self, live: LiveCall, candidate: RunningVersion, declarations: Declarations
    ) -> None:
        found = None
        try:
            await asyncio.sleep(0)  # A long queue must not keep live calls from running.
            while self.is_loop_busy or not self._host.has_spare_capacity():
                await asyncio.sleep(_POLL_SECONDS)
            found = await CandidateCall(candidate, live, declarations).differences()
        except Exception as error:  # noqa: BLE001 - one call must not end the run
            _console.error(
                "call %s was not compared: %s", live.answer.call_id, failure_reason(error)
            )
        finally:
            if found is None:
                self._results.skipped += 1
            else:
                self._results.add_call(live.answer.call_id, live.operation.name, found)

    async def _start_candidate(self) -> RunningVersion:
        skill_id, number = self.run.skill_id, self.run.version
        while True:
            try:
                candidate = await self._host.start(skill_id, number, approved=False)
                if candidate is None:
                    raise RefusedError("it is no longer in the registry")
            except Exception as error:  # noqa: BLE001 - the review shows it
                if self._results.errors != [reason := failure_reason(error)]:
                    _console.error(
                        "%s v%d does not start as a shadow: %s", skill_id, number, reason
                    )
                self._results.errors = [reason]
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._results.errors = []
                _console.info("%s: repeating live calls on v%d", skill_id, number)
                return candidate


class ShadowManager:
    """Starts and stops shadow runs. It has its own poll, so it never delays a version switch."""

    def __init__(self, host: VersionHost, name: str) -> None:
        self._host, self._name = host, name
        self._shadows: dict[str, Shadow] = {}
        self._polling = asyncio.create_task(self._poll())

    async def aclose(self) -> None:
        self._polling.cancel()
        await asyncio.wait([self._polling])
        await asyncio.gather(*(shadow.aclose() for shadow in self._shadows.values()))

    async def _poll(self) -> None:
        runs: list[ShadowRun] = []
        while True:
            began, used = time.monotonic(), time.thread_time()
            await asyncio.sleep(_POLL_SECONDS)
            # Quick calls can use up the event loop's time while most slots are free.
            share = (time.thread_time() - used) / (time.monotonic() - began)
            for shadow in self._shadows.values():
                shadow.is_loop_busy = share > _BUSY_LOOP_SHARE
            try:
                runs = await self._host.registry.shadow_runs()
                for shadow in self._shadows.values():
                    await shadow.report()
            except Exception:  # noqa: BLE001 - the version manager reports a failing registry
                now = timestamp(datetime.now(UTC))
                runs = [run for run in runs if run.ends_at > now]
            await self._reconcile(runs)

    async def _reconcile(self, runs: list[ShadowRun]) -> None:
        wanted = {
            run.skill_id: (run, live)
            for run in runs
            if (live := self._host.serving.get(run.skill_id))
            and live.contract.version == run.live_version
            and run.state == "running"
        }
        for skill_id, shadow in list(self._shadows.items()):
            if wanted.get(skill_id) != (shadow.run, shadow.live):
                await self._shadows.pop(skill_id).aclose()
        for skill_id in wanted.keys() - self._shadows.keys():
            self._shadows[skill_id] = Shadow(self._host, *wanted[skill_id], self._name)
