"""What a call leaves in the event loop or in its temporary folder reaches no other call."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from skillc.compiler.diff import compare
from support.gateways import Site, write_skill
from support.projects import Workspace

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

LIMIT = 100_000
HANDLERS = """
import asyncio, ctypes, errno, os, shutil, socket, tempfile, time, zipfile
from pathlib import Path

RAN, KEPT = [], []

def again(schedule):
    RAN.append(1)
    schedule(again, schedule)

async def run(request, ctx):
    action, *rest = request.body
    loop = asyncio.get_running_loop()
    match action:
        case "call_later":
            again(lambda *call: loop.call_later(0.01, *call))
        case "call_at":
            again(lambda *call: loop.call_at(loop.time() + 0.01, *call))
        case "call_soon":
            again(loop.call_soon)
        case "call_soon_threadsafe":
            again(loop.call_soon_threadsafe)
        case "add_writer":
            KEPT.append(socket.socketpair())
            loop.add_writer(KEPT[-1][0], RAN.append, 1)
        case "watch":
            RAN.clear()
            await asyncio.sleep(0.05)
            return len(RAN)
        case "usual":
            async with asyncio.timeout(5):
                await asyncio.gather(asyncio.sleep(0.001), asyncio.wait_for(asyncio.sleep(0), 5))
            return os.getpid()
        case "files":
            with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as archive:
                Path(folder, "a").mkdir()
                Path(folder, "a", "b").write_text("text")
                shutil.copyfile(Path(folder, "a", "b").rename(Path(folder, "c")), Path(folder, "d"))
                with zipfile.ZipFile(archive, "w") as packed:
                    packed.write(Path(folder, "d"), "d")
                return zipfile.ZipFile(archive).read("d").decode()
        case "leave":
            Path(tempfile.mkdtemp(), "left").write_bytes(bytes(rest[0]))
            return os.getpid()
        case "leave_open":
            KEPT.append(tempfile.TemporaryFile())
            return os.getpid()
        case "list":
            return [os.getpid(), os.listdir(tempfile.gettempdir())]
        case "one_large":
            try:
                Path(tempfile.mkstemp()[1]).write_bytes(bytes(rest[0]))
            except OSError as error:
                return errno.errorcode[error.errno]
        case "several" | "unnamed":
            for _ in range(rest[0]):
                KEPT.append(tempfile.TemporaryFile(buffering=0) if action == "unnamed" else None)
                if KEPT[-1]:
                    KEPT[-1].write(bytes(rest[1]))
                else:
                    Path(tempfile.mkdtemp(), "file").write_bytes(bytes(rest[1]))
            time.sleep(rest[2])
        case "write":
            Path(rest[0]).write_text("changed")
        case "raw_open":
            return ctypes.CDLL(None).open(rest[0].encode(), rest[1], 0o600)
        case "neighbours":
            Path(tempfile.gettempdir(), "mine").touch()
            await asyncio.sleep(0.5)
            parent = str(Path(tempfile.gettempdir()).parent).encode()
            return [tempfile.gettempdir(), ctypes.CDLL(None).open(parent, os.O_RDONLY)]
    return 0
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("isolation"))
    write_skill(workspace, "plain", HANDLERS)
    write_skill(workspace, "temp", HANDLERS, limits={"temp_bytes": LIMIT})
    site = Site(workspace)
    site.deploy("plain")
    bundle = site.deploy("temp")
    with site.gateway(site.key("plain", "temp")) as client:

        def call(skill, *body):
            return client.post(f"/skills/{skill}/run", json=body)

        def violation(*request):
            return site.record(call(*request))["error"]["violation"]["rule"]

        yield SimpleNamespace(call=call, violation=violation, contract=bundle.contract)


@pytest.mark.parametrize(
    "how", ["call_later", "call_at", "call_soon", "call_soon_threadsafe", "add_writer"]
)
def test_a_callback_ends_with_its_call(gateway, how):
    assert gateway.call("plain", how).json() == 0
    assert gateway.call("plain", "watch").json() == 0


def test_timers_that_have_ended_do_not_cost_the_worker(gateway):
    assert len({gateway.call("plain", "usual").json() for _ in range(3)}) == 1


def test_temporary_files_must_be_declared_and_the_review_shows_it(gateway):
    assert gateway.violation("plain", "files") == "temp"
    assert gateway.call("temp", "files").json() == "text"
    [shown] = [change.message for change in compare(None, gateway.contract)]
    assert f"may now write {LIMIT} bytes of temporary files" in shown


def test_the_folder_is_empty_for_the_next_call(gateway):
    pid = gateway.call("temp", "leave", LIMIT).json()
    assert gateway.call("temp", "list").json() == [pid, []]
    assert gateway.call("temp", "leave_open").json() == pid
    assert gateway.call("temp", "list").json()[0] != pid


def test_the_limit_holds_for_one_file_and_for_all(gateway):
    assert gateway.call("temp", "one_large", LIMIT + 1).json() == "EFBIG"
    assert gateway.violation("temp", "several", 2, LIMIT // 2 + 1, 0) == "temp"
    assert gateway.violation("temp", "several", 600, 0, 0) == "temp"
    # This call would end only at its timeout.
    assert gateway.violation("temp", "unnamed", 2, LIMIT // 2 + 1, 600) == "temp"


def test_nothing_outside_the_folder_can_be_written(gateway, tmp_path):
    (outside := tmp_path / "outside").write_text("kept")
    assert gateway.violation("temp", "write", str(outside)) == "files"
    for flags in (os.O_WRONLY | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC, os.O_RDWR):
        assert gateway.call("temp", "raw_open", str(outside), flags).json() == -1
    assert outside.read_text() == "kept"


def test_calls_at_the_same_time_cannot_see_each_other(gateway):
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(gateway.call, "temp", "neighbours") for _ in range(2)]
    (first, listed), (second, _) = (call.result().json() for call in calls)
    assert first != second and listed == -1
