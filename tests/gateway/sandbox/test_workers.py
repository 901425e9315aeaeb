"""Each call runs once, in a worker that has no other call, and gets its own outcome."""

import asyncio
import os
import random
import signal
import sys
from collections import Counter
from contextlib import closing
from itertools import count

import pytest

from skillc.core.wire.messages import Arguments
from skillc.core.wire.problems import Problem
from skillc.gateway.sandbox import frames, pool
from skillc.gateway.sandbox.zygote import ForkServer, SandboxOptions
from skillc.runtime.pipeline.calls import Call
from support.gateways import Site, write_skill
from support.projects import Workspace, eventually

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux"),
]

HANDLERS = """
    import asyncio, contextvars, ctypes, os, select, socket, threading, time
    from skillc.gateway.sandbox import frames

    RUNNING, MARK = [], contextvars.ContextVar("mark", default=None)

    def sockets():
        return [n for n in range(256) if is_socket(n)]

    def is_socket(descriptor):
        try:
            return os.fstat(descriptor).st_mode >> 12 == 0o14
        except OSError:
            return False

    async def run(request, ctx):
        action, extra = request.body["action"], None
        assert not RUNNING and MARK.get() is None
        MARK.set(ctx.call_id)
        if action == "wait":
            RUNNING.append(ctx.call_id)
            await asyncio.sleep(0.005)
            RUNNING.pop()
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
            ctx._effects._send(frames.encode(["reply", ctx.call_id, reply, False]) * 2)
            time.sleep(600)
        elif action == "read":
            extra = [os.read(n, 4096).hex() for n in select.select(sockets(), [], [], 0.2)[0]]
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
        reply = await self.pool.run(self._operation, call, arguments)
        answered_id, process, extra = reply.body
        assert answered_id == call_id
        return extra if action == "read" else process

    async def start(self, *actions):
        calls = [asyncio.create_task(self.call(action)) for action in actions]
        await asyncio.sleep(0)
        return calls


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    site = Site(workspace := Workspace(tmp_path_factory.mktemp("project")))
    write_skill(workspace, "plain", HANDLERS, timeout=600)
    return site.release("plain")


@pytest.fixture
async def version(bundle, request):
    """Its pool may grow to 2 workers, so that 4 calls fit, or to the number in the parameter."""
    options = SandboxOptions(True, 2**29, getattr(request, "param", 2), 60)
    with (
        closing(ForkServer(options)) as fork_server,
        closing(pool.WorkerPool(fork_server, bundle)) as workers,
    ):
        version = Version(workers, bundle.contract.operations["run"])
        version.process = await version.call()
        yield version


def outcomes(calls):
    return asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), 60)


def have_answered(results):
    return [type(result) for result in results] == [int] * len(results)


one_worker = pytest.mark.parametrize("version", [1], indirect=True)


@one_worker
async def test_a_worker_is_reused_and_each_call_starts_clean(version):
    for _ in range(3):
        assert await outcomes(await version.start("wait", "answer")) == [version.process] * 2
    assert (version.pool.size, version.pool.waiting) == (1, 0)


@one_worker
async def test_a_handler_cannot_read_the_call_that_waits_for_its_worker(version):
    assert await outcomes(await version.start("read", "answer")) == [[], version.process]


@pytest.mark.parametrize("before", ["answer", "large"])
async def test_a_call_that_hangs_holds_up_none_before_or_behind_it(version, before):
    first, hanging, *others = await version.start(before, "hang", "answer", "answer")
    assert have_answered(await outcomes([first, *others]))
    assert not hanging.done()
    hanging.cancel()


async def test_the_calls_behind_an_effect_do_not_wait_for_it(version):
    version.effect_may_end.clear()
    waiting, *others = await version.start("effect", "answer", "answer")
    assert have_answered(await outcomes(others))
    version.effect_may_end.set()
    assert await waiting == version.process


@one_worker
@pytest.mark.parametrize("action", RULES)
async def test_a_failure_is_recorded_for_its_own_call_alone(version, action):
    failure, following = await outcomes(await version.start(action, "answer"))
    assert failure.code == "handler_failed"
    assert failure.evidence.get("violation", {}).get("rule") == RULES[action]
    assert have_answered([following])


async def test_a_call_whose_worker_is_killed_does_not_run_again(version):
    version.effect_may_end.clear()
    [call] = await version.start("effect")
    await asyncio.to_thread(eventually, lambda: version.effects)
    os.kill(version.process, signal.SIGKILL)
    [failure] = await outcomes([call])
    assert failure.evidence["violation"]["rule"] == "crash"
    assert await version.call() != version.process
    assert list(version.effects.values()) == [1]


@one_worker
@pytest.mark.parametrize("action", ["thread", "answer twice"])
async def test_a_worker_that_is_not_clean_takes_no_other_call(version, action):
    first, second = await outcomes(await version.start(action, "answer"))
    assert have_answered([first, second])
    assert second != version.process


@one_worker
async def test_a_large_frame_behind_a_reply_does_not_fail_the_next_call(version):
    first, second = await version.start("wait", "answer")
    [worker] = version.pool._busy
    reply = frames.encode(["reply", "1", [200, [["1", 0, None]], {}, None], False])
    worker.data_received(reply + frames.encode(["x" * 300_000]))
    assert have_answered(await outcomes([first, second]))


@one_worker
@pytest.mark.parametrize("steps", range(4))
async def test_a_call_that_is_cancelled_as_it_gets_its_worker_frees_it(version, steps):
    async def call_and_cancel():
        await version.call()
        for _ in range(steps):
            await asyncio.sleep(0)
        second.cancel()

    first = asyncio.create_task(call_and_cancel())
    [second] = await version.start("hang")
    await outcomes([first, second])
    assert second.cancelled()
    assert have_answered(await outcomes([version.call()]))


@one_worker
async def test_stopping_ends_the_running_call_and_refuses_the_rest(version):
    calls = await version.start("hang", "answer")
    version.pool.close()
    assert [problem.code for problem in await outcomes(calls)] == ["timeout", "unavailable"]


@pytest.mark.parametrize("version", [64], indirect=True)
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
    assert not (version.pool.waiting or version.pool._busy)
