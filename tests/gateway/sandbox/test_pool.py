import asyncio
import os
import select
import sys
import threading
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock

import pytest

from skillc.core.wire.messages import Arguments
from skillc.core.wire.problems import Problem
from skillc.gateway.sandbox import frames, pool
from skillc.gateway.sandbox.worker import WorkerProcess
from skillc.gateway.sandbox.zygote import ForkServer, SandboxOptions
from skillc.runtime.audit.records import Action
from skillc.runtime.effects.session import Executor, Session
from skillc.runtime.pipeline.calls import Call
from support.effects import Journal
from support.gateways import Site, write_skill
from support.projects import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

HANDLERS = """
    import asyncio, os, time
    from skillc.gateway.sandbox import frames
    from skillc.runtime import Reply

    async def run(request, ctx):
        if request.body == "give up":
            try:
                await asyncio.wait_for(ctx._effects.invoke("transaction", "begin"), 0.1)
            except TimeoutError:
                await ctx._effects.invoke("transaction", "rollback")
        elif request.body == "echo":
            for sent in ({"a": [1]}, None, b"\\xff", Reply(200, b"\\0", {"a": "b"}, "image/png")):
                assert await ctx._effects.invoke("echo", "name", sent) == sent
        elif request.body == "one effect":
            await ctx._effects.invoke("echo", "name", None)
            return os.getpid()
        elif request.body == "large":
            sent = [[n + 0.5 for n in range(60_000)], "small", "x" * 300_000]
            echoes = (ctx._effects.invoke("echo", "name", value) for value in sent)
            return await asyncio.gather(*echoes)
        elif request.body == "answer twice":
            reply = [200, ["forged"], {}, None]
            frame = frames.encode(["reply", ctx.call_id, reply, False])
            ctx._effects._send(frame + frame[:-1])
            time.sleep(600)
        elif request.body:
            await asyncio.sleep(request.body)
        return os.getppid()
"""


@pytest.fixture
async def run(workspace, monkeypatch):
    """Calls a pool of one worker, whose processes end soon after their last call."""
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0.05)
    monkeypatch.setattr(pool, "_ZYGOTE_IDLE_SECONDS", 0.05)
    monkeypatch.setattr(pool, "_QUICK_START_SECONDS", 600)
    write_skill(workspace, "idle", HANDLERS, timeout=600)
    bundle = Site(workspace).release("idle")
    fork_server = ForkServer(SandboxOptions(True, 2**29, 1, 60))
    workers = pool.WorkerPool(fork_server, bundle)
    await workers.start()

    async def run(body=0, effects=None, timeout=600):
        operation = replace(bundle.contract.operations["run"], timeout=timeout)
        call = Call("id", "user", False, {}, effects)
        return (await workers.run(operation, call, Arguments(body))).body

    yield run
    workers.close()
    fork_server.close()


async def test_an_idle_version_gives_up_its_processes_and_wakes_for_a_call(run):
    parent = await run()
    await asyncio.to_thread(eventually, lambda: not Path(f"/proc/{parent}").exists())
    assert await run() != parent


async def test_a_full_pool_refuses_in_time_and_a_cancelled_call_frees_its_place(run):
    busy = asyncio.create_task(run(600))
    await asyncio.sleep(0)
    with pytest.raises(Problem, match="unavailable"):
        await run(timeout=0.1)
    waiting = asyncio.create_task(run())
    await asyncio.sleep(0)
    with pytest.raises(Problem, match="unavailable"):
        await run()
    busy.cancel()
    assert await waiting


async def test_a_quick_reply_does_not_wait_for_the_slow_call_behind_it(run):
    quick, slow = asyncio.create_task(run()), asyncio.create_task(run(600))
    assert await asyncio.wait_for(quick, 60)
    assert not slow.done()
    slow.cancel()


async def test_bytes_after_a_reply_do_not_reach_the_next_call(run):
    parent = await run()
    answers = asyncio.gather(run("answer twice"), run())
    assert await asyncio.wait_for(answers, 20) == ["forged", parent]


async def test_a_worker_that_replies_right_after_an_effect_is_kept(run, monkeypatch):
    send = WorkerProcess.send

    def send_and_hear_the_reply(worker, frame):
        """uvloop can read the reply before it runs the callbacks of the effect's ended task."""
        send(worker, frame)
        if b'"result"' in frame:
            descriptor = worker._transport.get_extra_info("socket").fileno()
            assert select.select([descriptor], [], [], 60)[0]
            asyncio.get_running_loop().call_soon(worker.data_received, os.read(descriptor, 4096))

    monkeypatch.setattr(WorkerProcess, "send", send_and_hear_the_reply)
    calls = (run("one effect", AsyncMock(**{"invoke.return_value": None})) for _ in range(2))
    first, second = await asyncio.gather(*calls)
    assert first == second


async def test_an_effect_that_the_handler_gives_up_is_cancelled(run):
    class Stuck:
        cancelled = asyncio.Event()

        async def invoke(self, kind, name, arguments):
            await getattr(self, name)()

        async def begin(self):
            try:
                await asyncio.Future()
            finally:
                self.cancelled.set()

        async def rollback(self):
            self.was_cancelled_first = self.cancelled.is_set()

    await run("give up", effects := Stuck())
    assert effects.was_cancelled_first


async def test_a_new_kind_of_effect_needs_no_change_to_the_sandbox(run):
    class Echo(Executor):
        def __init__(self, session):
            self.session = session

        async def invoke(self, kind, name, arguments):
            async with self.session.record(Action(kind, name, False)):
                return arguments

    await run("echo", Session({"echo": Echo}, journal := Journal(), read_only=False))
    assert journal.steps == [("name", "ok")] * 4


async def test_large_messages_are_decoded_in_a_thread_and_keep_their_order(run, monkeypatch):
    decode, on_loop, heard = frames.decode, [], []

    def recording(data, depth):
        if threading.current_thread() is threading.main_thread():
            on_loop.append(len(data))
        return decode(data, depth)

    class Echo:
        async def invoke(self, kind, name, arguments):
            heard.append(arguments)
            return arguments

    monkeypatch.setattr(frames, "decode", recording)
    assert await run("large", Echo()) == heard
    assert list(map(len, heard)) == [60_000, 5, 300_000]
    assert max(on_loop) < 1000
