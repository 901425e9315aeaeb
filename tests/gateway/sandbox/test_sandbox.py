"""Each rule of the sandbox, tried on a file and on listeners that these tests create."""

import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.gateways import Site, write_skill
from support.projects import REPOSITORY, Workspace, eventually

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux"),
]

SECRET = "hunter2-of-jane-doe"
PRELUDE = """
import asyncio, ctypes, gc, os, socket, struct, subprocess, sys, threading, time, urllib.request
from pathlib import Path
from skillc.runtime import DatabaseError

libc = ctypes.CDLL(None, use_errno=True)
FILE, FOLDER, PORT = {targets!r}

LEAKED = []

def errno_of(result):
    return ctypes.get_errno() if result < 0 else 0

def say(message):
    from skillc.gateway.sandbox import frames
    [channel] = [found for found in gc.get_objects() if isinstance(found, frames.Channel)]
    if isinstance(message, list):
        message = frames.encode([message[0], channel._effects._call_id, *message[1:]])
    channel.send(message)
    time.sleep(60)
"""
VIOLATIONS = {
    "connect": ("network", "socket.create_connection(('127.0.0.1', PORT))"),
    "urlopen": ("network", "urllib.request.urlopen(f'http://127.0.0.1:{PORT}')"),
    "raw_socket": ("network", "libc.socket(2, 1, 0)"),
    "read": ("files", "open(FILE).read()"),
    "list": ("files", "os.listdir(FOLDER)"),
    "write": ("files", "Path(FILE).write_text('changed')"),
    "write_bundle": ("files", "Path(__file__).with_name('new.py').write_text('')"),
    "remove": ("files", "os.remove(FILE)"),
    "read_project": ("files", f"open({str(REPOSITORY / 'pyproject.toml')!r})"),
    "read_environment": ("files", "open('/proc/self/environ').read()"),
    "subprocess": ("subprocess", "subprocess.run(['/bin/rm', FILE])"),
    "fork": ("subprocess", "os.fork()"),
    "raw_fork": ("subprocess", "libc.fork()"),
    "raw_exec": ("subprocess", "libc.execl(b'/bin/rm', b'rm', FILE.encode(), None)"),
    "raw_signal": ("subprocess", "libc.kill(os.getppid(), 0)"),
    "eval": ("eval", "eval('1 + 1')"),
    "exec": ("eval", "exec('x = 1')"),
    "compile": ("eval", "compile('1', 'text', 'eval')"),
}
# These bypass the audit hook, so only the kernel stands in their way.
RAW = {
    "raw_read": "errno_of(libc.open(FILE.encode(), os.O_RDONLY))",
    "raw_truncate": "errno_of(libc.open(FILE.encode(), os.O_RDONLY | os.O_TRUNC))",
    "raw_chmod": "errno_of(libc.chmod(FILE.encode(), 0o777))",
    "raw_unlink": "errno_of(libc.unlink(FILE.encode()))",
    "raw_local_socket": "errno_of(libc.socket(1, 1, 0))",
    "raw_datagram_pair": "errno_of(libc.socketpair(1, 2, 0, (ctypes.c_int * 2)()))",
    "raw_limits": "errno_of(libc.prlimit(os.getppid(), 4, (ctypes.c_long * 2)(), None))",
    "raw_namespace": "errno_of(libc.unshare(0x10000000))",
    "raw_session": "errno_of(libc.setsid())",
    "raw_outlive": "errno_of(libc.prctl(1, 0, 0, 0, 0))",
}
OTHERS = {
    "pid": "os.getpid()",
    "environment": "[dict(os.environ), libc.getenv(b'SKILLC_DATABASE_URL')]",
    "descriptors": "sum(os.path.isfile(n) or os.path.isdir(n) for n in range(256))",
    "own_file": "Path(__file__).with_name('data.txt').read_text()",
    "libraries": "usual()",
    "local_time": "[time.mktime((1970, 1, 2, 0, 0, 0, 0, 0, -1)), time.localtime(0).tm_hour]",
    "spin": "all(iter(lambda: True, False))",
    "crash": "ctypes.string_at(0)",
    "exit": "os._exit(0)",
    "insist": "all(libc.socket(2, 1, 0) for _ in iter(int, 1))",
    "memory": "len(bytearray(600 * 2**20))",
    "leak": "[LEAKED.append(bytes(400)) for _ in iter(int, 1)]",
    "prints": "[print(text, flush=True), print(text, file=sys.stderr), os.write(2, text.encode())]",
    "raises": "int(text)",
    "raises_ours": "(_ for _ in ()).throw(DatabaseError(text))",
    "leaves_task": "[asyncio.ensure_future(asyncio.sleep(60)), os.getpid()][1]",
    "leaves_thread": "[threading.Timer(60, print).start(), os.getpid()][1]",
    "garbage": "say(struct.pack('!II', 3, 0) + b'{{{')",
    "huge": "say(struct.pack('!II', 2**31, 0))",
    "forged_reply": "say(['reply', [418, [text], {}, None], True])",
    "forged_code": "say(['failed', ['unauthenticated', [], None], True])",
    "forged_fault": "say(['failed', ['validation_failed', [[['body'], text]], None], True])",
    "forged_words": "say(['failed', ['handler_failed', [], {'message': text}], True])",
    "forged_effect": "say(['effect', 1, ['close']])",
}
HANDLER = """
def usual():
    import dataclasses, decimal, hashlib, mimetypes, secrets, sqlite3, uuid, zoneinfo
    import httpx, yaml
    dataclasses.make_dataclass("Made", ["field"])(uuid.uuid4())
    return [str(zoneinfo.ZoneInfo("Europe/Berlin")), mimetypes.guess_type("a.pdf")[0]]

async def run(request, ctx):
    action, text = request.body["action"], request.body["text"]
    if action == "async_connect":
        await asyncio.open_connection("127.0.0.1", PORT)
    if action == "thread":
        return await asyncio.to_thread(len, text)
    if action == "undeclared":
        return await ctx._effects.invoke("query", text, {})
    if action == "wait":
        await asyncio.sleep(1)
        return "done"
    try:
        return ACTIONS[action](text)
    except PermissionError:
        return "swallowed"
"""
AT_IMPORT = ("connect", "raw_socket", "read", "write", "subprocess", "raw_fork", "eval")


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    canary = outside / "canary"
    canary.write_text(SECRET)
    canary.chmod(0o600)
    site = Site(Workspace(tmp_path_factory.mktemp("project")))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        targets = (str(canary), str(outside), listener.getsockname()[1])
        prelude = PRELUDE.format(targets=targets)
        actions = {name: code for name, (_, code) in VIOLATIONS.items()} | RAW | OTHERS
        table = "".join(f"    {name!r}: lambda text: {code},\n" for name, code in actions.items())
        source = f"{prelude}\nACTIONS = {{\n{table}}}\n{HANDLER}"
        site.workspace.write("src/skills/guarded/data.txt", "bundled")
        for skill, timeout in (("guarded", 60), ("hasty", 3)):
            write_skill(site.workspace, skill, source, timeout=timeout)
            site.deploy(skill)
        site.env |= {"SKILL_GUARDED__UNUSED": SECRET, "TZ": "Asia/Tokyo"}
        key = site.key("guarded", "hasty", "early", "skillc:review")
        with site.gateway(key, "--import-seconds", "8", "--memory-mb", "256") as client:

            def call(action, skill="guarded"):
                return client.post(f"/skills/{skill}/run", json={"action": action, "text": SECRET})

            def assert_untouched():
                assert (canary.read_text(), canary.stat().st_mode & 0o777) == (SECRET, 0o600)
                with pytest.raises(BlockingIOError):
                    listener.accept()

            numbers = iter(range(1, 100))

            def stage(code):
                """Calls a new version that runs `code` as it is imported."""
                source = f"{prelude}\n{code}\nasync def run(request, ctx): return RESULT\n"
                write_skill(site.workspace, "early", source, version=(number := next(numbers)))
                site.release("early")
                return client.post(f"/staging/early/{number}/run")

            yield SimpleNamespace(**locals())


@pytest.mark.parametrize("action", [*VIOLATIONS, "async_connect"])
def test_a_violation_ends_the_call_and_is_logged_even_if_the_handler_swallows_it(box, action):
    answer = box.call(action)
    assert (answer.status_code, answer.json()["code"]) == (500, "handler_failed")
    violation = box.site.record(answer)["error"]["violation"]
    assert violation["rule"] == VIOLATIONS.get(action, ["network"])[0]
    if not action.startswith(("raw", "async")):
        assert violation["place"].startswith("skills/guarded/handlers.py:")
    box.assert_untouched()
    assert box.call("pid").status_code == 200


@pytest.mark.parametrize("action", RAW)
def test_the_kernel_refuses_what_gets_past_the_audit_hook(box, action):
    assert os.strerror(box.call(action).json()) in ("Operation not permitted", "Permission denied")
    box.assert_untouched()


@pytest.mark.parametrize("action", AT_IMPORT)
def test_a_violation_at_import_keeps_the_version_from_starting(box, action):
    rule, code = VIOLATIONS[action]
    answer = box.stage(f"RESULT = 1\ntry:\n    {code}\nexcept OSError:\n    pass")
    assert answer.status_code == 503
    words = {"network": "the network", "files": "a file", "subprocess": "a process", "eval": "eval"}
    detail = box.site.record(answer)["error"]["detail"]
    assert "at import, the skill tried" in detail
    assert words[rule] in detail
    box.assert_untouched()


def test_the_policy_and_the_empty_environment_come_before_the_import(box):
    raw = ", ".join(RAW.values())
    errors, environment = box.stage(f"RESULT = [[{raw}], {OTHERS['environment']}]").json()
    assert all(errors)
    assert environment == [{}, 0]
    box.assert_untouched()


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("time.sleep(600)", "importing took more than 8 seconds"),
        (OTHERS["memory"], "MemoryError at skills/early/handlers.py:"),
        (OTHERS["crash"], "the process ended while importing"),
    ],
)
def test_an_import_has_limits(box, code, reason):
    assert reason in box.site.record(box.stage(code))["error"]["detail"]


def test_local_time_is_in_the_gateways_time_zone(box):
    assert box.call("local_time").json() == [15 * 3600, 9]


def test_a_worker_has_no_environment_no_open_file_and_no_capability(box):
    assert box.call("environment").json() == [{}, 0]
    assert box.call("descriptors").json() == 0
    process = Path("/proc", str(box.call("pid").json()))
    assert (process / "environ").read_bytes() == b"MALLOC_ARENA_MAX=1\0TZ=Asia/Tokyo\0"
    status = dict(line.split(":\t", 1) for line in (process / "status").read_text().splitlines())
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")


def test_ordinary_work_is_allowed(box):
    assert box.call("own_file").json() == "bundled"
    assert box.call("libraries").json() == ["Europe/Berlin", "application/pdf"]
    assert box.call("thread").json() == len(SECRET)


@pytest.mark.parametrize(
    ("action", "status", "rule"),
    [
        ("spin", 504, None),
        ("crash", 500, "crash"),
        ("exit", 500, "crash"),
        ("memory", 500, "memory"),
        ("insist", 500, "network"),
    ],
)
def test_a_worker_that_goes_wrong_costs_only_its_own_call(box, action, status, rule):
    skill = "hasty" if action == "spin" else "guarded"
    with ThreadPoolExecutor(5) as pool:
        neighbours = [pool.submit(box.call, "wait", skill) for _ in range(4)]
        answer = box.call(action, skill)
    assert answer.status_code == status
    assert box.site.record(answer)["error"].get("violation", {}).get("rule") == rule
    assert [neighbour.result().json() for neighbour in neighbours] == ["done"] * 4


def test_a_worker_that_leaks_all_its_memory_is_replaced(box):
    process = box.call("pid").json()
    violation = box.site.record(box.call("leak"))["error"]["violation"]
    assert violation["rule"] in ("memory", "crash")
    assert box.call("pid").json() != process


def test_a_spinning_worker_is_killed(box):
    process = box.call("pid", "hasty").json()
    assert box.call("spin", "hasty").status_code == 504
    assert not is_running(process, within=4)


@pytest.mark.parametrize("action", ["leaves_task", "leaves_thread"])
def test_work_does_not_outlive_its_call(box, action):
    process = box.call(action).json()
    assert box.call("pid").json() != process
    assert not is_running(process)


@pytest.mark.parametrize(
    ("action", "code"),
    [
        ("prints", None),
        ("raises", "handler_failed"),
        ("raises_ours", "handler_failed"),
        ("undeclared", "handler_failed"),
        ("garbage", "handler_failed"),
        ("huge", "invalid_response"),
        ("forged_reply", "invalid_response"),
        ("forged_code", "handler_failed"),
        ("forged_fault", "handler_failed"),
        ("forged_words", "handler_failed"),
        ("forged_effect", "handler_failed"),
    ],
)
def test_nothing_that_a_worker_says_is_trusted_or_shown(box, action, code):
    answer = box.call(action)
    assert (answer.json()["code"] if answer.is_error else None) == code
    seen = answer.text + json.dumps(box.site.record(answer)) + box.client.console.read_text()
    assert SECRET not in seen


def test_the_log_has_the_type_and_place_of_an_exception(box):
    exception = box.site.record(box.call("raises"))["error"]["exception"]
    assert exception["type"] == "ValueError"
    assert exception["frames"][-1]["file"] == "skills/guarded/handlers.py"


@pytest.mark.parametrize("generations", [1, 2], ids=["zygote", "fork server"])
def test_the_gateway_recovers_from_the_death_of(box, generations):
    worker = victim = box.call("pid").json()
    for _ in range(generations):
        victim = int(Path(f"/proc/{victim}/stat").read_text().rpartition(")")[2].split()[1])
    assert victim not in (1, box.client.process.pid)
    os.kill(victim, 9)
    assert not is_running(worker)
    assert eventually(lambda: box.call("pid").status_code == 200)


def is_running(process, within=60):
    def has_ended():
        try:
            return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
        except (FileNotFoundError, ProcessLookupError):
            return True

    return not eventually(has_ended, within)


def test_without_a_working_sandbox_the_gateway_needs_the_flag(workspace):
    """A filter on the gateway itself makes Landlock fail, as an old kernel would."""
    startup = """
        import errno, sys
        if "gateway" in sys.orig_argv:
            import pyseccomp
            rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
            rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
            rules.load()
    """
    hook = workspace.write("hooks/sitecustomize.py", startup)
    site = Site(workspace)
    write_skill(workspace, "plain", "async def run(request, ctx): return 'ran'")
    site.deploy("plain")
    workspace.env["PYTHONPATH"] = str(hook.parent)
    refused = workspace.run("gateway", "--port", "0", expect=2)
    assert "the sandbox does not work here" in refused.stderr
    assert "--unsafe-no-sandbox" in refused.stderr
    with site.gateway(site.key("plain"), "--unsafe-no-sandbox") as client:
        assert client.post("/skills/plain/run").json() == "ran"
        assert "the sandbox is OFF" in client.console.read_text()


def test_the_filter_compiles_on_a_python_without_memfd_create(monkeypatch):
    from skillc.gateway.sandbox.policy import _seccomp_filter

    expected = _seccomp_filter()
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert _seccomp_filter.__wrapped__() == expected != b""
