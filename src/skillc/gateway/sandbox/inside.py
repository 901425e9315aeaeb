"""The main functions of the fork server and of each zygote, which run in the sandbox."""

import gc
import importlib
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from traceback import walk_tb

import pydantic

from skillc.core.jsonvalue import loads
from skillc.gateway.sandbox import frames, messages, policy
from skillc.gateway.sandbox.runner import run_worker
from skillc.runtime.handlers.binding import Skill

_CONFIG_BYTES = 16 * 1024


def run_fork_server(control: int, folder: str, is_sandboxed: bool) -> None:
    """Forks a zygote for each request. This process never sees a call or a bundle."""
    time_zone = os.environ.get("TZ")
    os.environ.clear()
    if time_zone is not None:
        os.putenv("TZ", time_zone)  # The C library reads it again for each local time.
    sys.path[:] = policy.library_paths()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the children.
    requests = socket.socket(fileno=control)
    try:
        if is_sandboxed:
            policy.prepare()
    except (ImportError, OSError, RuntimeError) as error:
        requests.sendall(f"{error}\n".encode())
        return
    # pydantic imports most of its parts lazily, and the children should share them.
    pydantic.create_model("Warm", member=(list[str] | None, None))
    gc.freeze()  # Collections would copy the pages that the children share.
    requests.sendall(b"\n")
    _fork_on_request(requests, lambda channel: _run_zygote(channel, is_sandboxed))
    shutil.rmtree(folder, ignore_errors=True)  # The gateway may have been killed.


def _fork_on_request(requests: socket.socket, child: Callable[[socket.socket], None]) -> None:
    """Each request carries the socket for one child. Returns when the gateway disconnects."""
    own_pid = os.getpid()
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            try:
                if os.fork():
                    continue
            except OSError:
                continue  # The gateway sees the channel close.
            try:
                requests.close()
                policy.die_with_parent(own_pid)
                child(channel)
            finally:
                os._exit(0)


def _run_zygote(channel: socket.socket, is_sandboxed: bool) -> None:
    """Applies the policy, imports the handlers, and forks a worker for each request."""
    config = loads(channel.recv(_CONFIG_BYTES))
    bundle = Path(config["bundle"])
    temp_root = Path(config["temp_root"]) if "temp_root" in config else None
    os.setsid()
    os.chdir(bundle)
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # Standard output is /dev/null.
    has_sent_pid = False
    try:
        policy.set_limits(config["memory_bytes"], config.get("temp_bytes", 0))
        _send_pid(channel, [policy.enforce(bundle, temp_root)] if is_sandboxed else [])
        has_sent_pid = True
        if "canary" in config:
            policy.self_test(Path(config["canary"]))
            channel.sendall(frames.encode(["ready"]))
            return
        audit_hook = policy.AuditHook(bundle, channel.fileno())
        audit_hook.install()
        skill, handlers = _import_skill(bundle, config["skill_id"])
    except BaseException as error:  # noqa: BLE001 - the gateway reports it
        if not has_sent_pid:
            _send_pid(channel, [])
        channel.sendall(frames.encode(["failed", _describe_import_error(error, bundle)]))
        return

    def start_worker(own_channel: socket.socket) -> None:
        if temp_root:
            folder = temp_root / own_channel.recv(messages.TEMP_NAME_BYTES).decode()
            audit_hook.temp_folder = folder
            tempfile.tempdir = os.environ["TMPDIR"] = str(folder)
            if is_sandboxed:
                policy.restrict_files(bundle, folder)
        audit_hook.descriptor = own_channel.fileno()
        run_worker(own_channel, skill, handlers)

    gc.freeze()
    channel.sendall(frames.encode(["ready"]))
    _fork_on_request(channel, start_worker)


def _send_pid(channel: socket.socket, descriptors: list[int]) -> None:
    """This is the last message that the gateway trusts, since no bundle code has run yet."""
    socket.send_fds(channel, [os.getpid().to_bytes(messages.PID_BYTES)], descriptors)
    for descriptor in descriptors:
        os.close(descriptor)


def _import_skill(bundle: Path, skill_id: str) -> tuple[Skill, object]:
    sys.path.insert(0, str(bundle))
    skill = importlib.import_module(f"generated.{skill_id}.operations").SKILL
    handlers = importlib.import_module(f"skills.{skill_id}.handlers")
    skill.contract  # noqa: B018 - read here, so that the workers share it
    return skill, handlers


def _describe_import_error(error: BaseException, bundle: Path) -> str:
    """Includes the error's message, since this process has seen no call, setting or secret."""
    places = [
        f" at {Path(frame.f_code.co_filename).relative_to(bundle)}:{line}"
        for frame, line in walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(bundle)
    ]
    text = f"{type(error).__name__}{''.join(places[-1:])}: {str(error)[:500]}"
    return text.encode(errors="replace").decode()
