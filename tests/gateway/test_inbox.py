"""Calls that wait in a busy worker's inbox keep what they would have in the queue."""

import asyncio
import random
import sys
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import pytest

from skillc.gateway.sandbox import pool
from skillc.gateway.sandbox.zygote import ForkServer, SandboxOptions
from skillc.runtime.calls import Call
from skillc.wire.messages import Arguments
from skillc.wire.problems import Problem
from support.gateways import Site, write_skill
from support.projects import Workspace

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

HANDLERS = """
    import asyncio, contextvars, ctypes, os, socket, threading, time
    from skillc.gateway.sandbox import inside, protocol

    inside._BRIEF_SECONDS = 600  # Whatever the machine's speed.
    RUNNING, MARK = [], contextvars.ContextVar("mark", default=None)

    async def run(request, ctx):
        action, extra = request.body["action"], None
        assert not RUNNING and MARK.get() is None
        MARK.set(ctx.call_id)
        if action == "wait":
            RUNNING.append(ctx.call_id)
            await asyncio.sleep(0.005)
            RUNNING.pop()
        elif action == "slow":
            inside._BRIEF_SECONDS = 0
        elif action == "hang":
            time.sleep(600)
        elif action == "effect":
            await ctx._effects.invoke("query", "name", ctx.call_id)
        elif action == "large":
            extra = "x" * 2_000_000
        elif action == "raise":
            raise ValueError
        elif action == "crash":
            os._exit(1)
        elif action == "socket":
            socket.socket()
        elif action == "raw socket":
            ctypes.CDLL(None).socket(2, 1, 0)
        elif action == "thread":
            threading.Timer(600, print).start()
        elif action == "answer twice":
            reply = [200, [[ctx.call_id, 0, None]], {}, None]
            ctx._effects._send(protocol.encode(["reply", ctx.call_id, reply, False, True]))
        return [ctx.call_id, os.getpid(), extra]
"""
RULES = {"raise": None, "crash": "crash", "socket": "network", "raw socket": "network"}


class Version:
    """A pool with one warm worker. Each call checks that its answer and effects are its own."""

    def __init__(self, workers, operation):
        self.pool, self._operation, self._ids = workers, operation, count()
        self.effects, self.effect_may_end = Counter(), asyncio.Event()
        self.effect_may_end.set()

    async def call(self, action="answer", padding=0, user="ada"):
        call_id, version = str(next(self._ids)), self

        class Effects:
            async def invoke(self, kind, name, sent):
                assert sent == call_id
                version.effects[call_id] += 1
                await version.effect_may_end.wait()

        arguments = Arguments({"action": action, "padding": "x" * padding})
        call = Call(call_id, user, False, {}, Effects())
        answered_id, process, _ = (await self.pool.run(self._operation, call, arguments)).body
        assert answered_id == call_id
        return process

    async def lined_up(self, *actions):
        """Starts the calls, which must all go to the one worker."""
        calls = [asyncio.create_task(self.call(action)) for action in actions]
        await asyncio.sleep(0)
        assert len(self.worker.jobs) == len(actions)
        return calls


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    site = Site(workspace := Workspace(tmp_path_factory.mktemp("project")))
    write_skill(workspace, "plain", HANDLERS, timeout=600)
    write_skill(workspace, "temp", HANDLERS, timeout=600, limits={"temp_bytes": 1000})
    return {name: site.release(name) for name in ("plain", "temp")}


@pytest.fixture
async def version(bundles, request):
    bundle = bundles[getattr(request, "param", "plain")]
    with ExitStack() as stack:
        fork_server = stack.enter_context(closing(ForkServer(SandboxOptions(True, 2**29, 64, 60))))
        workers = stack.enter_context(closing(pool.WorkerPool(fork_server, bundle)))
        version = Version(workers, bundle.contract.operations["run"])
        version.process = await version.call()
        [version.worker] = workers._idle
        yield version


@pytest.fixture
def never_overdue(monkeypatch):
    monkeypatch.setattr(pool, "QUICK_CALL_SECONDS", 600)


def outcomes(calls):
    return asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), 60)


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.005)


def have_answered(results):
    return [type(result) for result in results] == [int] * len(results)


async def test_a_worker_takes_them_one_at_a_time_and_each_starts_clean(version, never_overdue):
    calls = await version.lined_up(*["wait", "answer"] * 5)
    assert (version.pool.size, version.pool.waiting) == (1, 9)
    assert await outcomes(calls) == [version.process] * 10
    assert (version.pool.size, version.pool.waiting) == (1, 0)


@pytest.mark.parametrize("before", ["answer", "large"])
async def test_a_call_that_hangs_holds_up_none_before_or_behind_it(version, before):
    first, hanging, *others = await version.lined_up(before, "hang", "answer", "answer")
    assert have_answered(await outcomes([first, *others]))
    assert not hanging.done()
    hanging.cancel()


async def test_the_calls_behind_an_effect_do_not_wait_for_it(version, never_overdue):
    version.effect_may_end.clear()
    waiting, *others = await version.lined_up("effect", "answer", "answer")
    assert have_answered(await outcomes(others))
    version.effect_may_end.set()
    assert await waiting == version.process


@pytest.mark.parametrize("action", RULES)
async def test_a_failure_is_recorded_for_its_own_call_alone(version, never_overdue, action):
    calls = await version.lined_up("answer", "answer", action, "answer")
    if action == "raw socket":  # The kernel's report arrives before the earlier replies are read.
        version.worker._transport.pause_reading()
        await until(lambda: version.worker._violation or not version.worker.alive)
        version.worker._set_reading()
    first, second, failure, last = await outcomes(calls)
    assert [first, second, type(last)] == [version.process, version.process, int]
    assert failure.code == "handler_failed"
    assert failure.evidence.get("violation", {}).get("rule") == RULES[action]


async def test_a_worker_with_a_leftover_thread_takes_no_other_call(version, never_overdue):
    calls = await version.lined_up("thread", "crash")
    version.worker._transport.pause_reading()
    await asyncio.sleep(0.3)
    assert "zombie" not in Path(f"/proc/{version.process}/status").read_text()
    version.worker._set_reading()
    first, second = await outcomes(calls)
    assert (first, second.evidence["violation"]["rule"]) == (version.process, "crash")


async def test_a_second_reply_does_not_pass_for_the_next_call(version, never_overdue):
    first, second = await outcomes(await version.lined_up("answer twice", "answer"))
    assert (first, second.evidence["violation"]["rule"]) == (0, "protocol")


async def test_a_cancelled_call_spares_the_running_one_and_keeps_no_worker(version, never_overdue):
    running, cancelled, last = await version.lined_up("wait", "hang", "answer")
    cancelled.cancel()
    first, other = await outcomes([running, last])
    assert (first, type(other)) == (version.process, int)
    assert not version.worker.alive


async def test_stopping_ends_the_running_call_and_refuses_the_rest(version, never_overdue):
    calls = await version.lined_up("hang", "answer")
    version.pool.close()
    assert [problem.code for problem in await outcomes(calls)] == ["timeout", "unavailable"]


@pytest.mark.parametrize(
    ("version", "last", "padding"),
    [
        ("plain", "slow", 0),
        ("plain", "effect", 0),
        ("plain", "answer", 50_000),
        ("temp", "answer", 0),
    ],
    indirect=["version"],
    ids=["after a slow call", "after an effect", "large", "with a temporary folder"],
)
async def test_other_calls_wait_in_the_queue(version, last, padding):
    await version.call(last)
    calls = [asyncio.create_task(version.call(padding=size)) for size in (padding, 0)]
    await asyncio.sleep(0)
    assert (len(version.worker.jobs), version.pool.waiting) == (1, 1)
    assert have_answered(await outcomes(calls))


async def test_in_a_random_mix_each_call_gets_its_own_outcome_and_no_effect_repeats(version):
    rng, sent = random.Random(1), Counter()
    actions = [*["answer"] * 60, *["wait", "effect"] * 3, "thread", "hang", *RULES]

    async def caller(user):
        for _ in range(40):
            sent[action := rng.choice(actions)] += 1
            call = version.call(action, rng.choice([0] * 20 + [50_000]), user)
            if action == "hang":
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(call, rng.random() / 20)
            elif action in RULES:
                with pytest.raises(Problem, match="handler_failed") as failure:
                    await call
                assert failure.value.evidence.get("violation", {}).get("rule") == RULES[action]
            else:
                await call

    assert await outcomes(caller(f"user{n % 3}") for n in range(20)) == [None] * 20
    assert list(version.effects.values()) == [1] * sent["effect"]
    await until(lambda: not (version.pool.waiting or version.pool._busy))
