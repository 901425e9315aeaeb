"""One version's parent: it locks itself, imports the handlers, and forks workers."""

import gc
import importlib
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from traceback import walk_tb

from skillc.gateway.sandbox import frames
from skillc.gateway.sandbox.inside import lock, probe, worker
from skillc.gateway.sandbox.inside.tripwire import Tripwire
from skillc.jsonvalue import loads

_ORDERS_BYTES = 16 * 1024


def fork_on_request(requests: socket.socket, child: Callable[[socket.socket], None]) -> None:
    """Each request carries the socket for one child. Returns when the gateway hangs up."""
    own_id = os.getpid()
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            try:
                if os.fork():
                    continue
            except OSError:
                continue  # The gateway sees the channel close.
            try:
                requests.close()
                lock.die_with_parent(own_id)
                child(channel)
            finally:
                os._exit(0)


def main(channel: socket.socket, locked: bool) -> None:
    orders = loads(channel.recv(_ORDERS_BYTES))
    bundle = Path(orders["bundle"])
    os.setsid()
    os.chdir(bundle)
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # Both lead nowhere from here on.
    greeted = False
    try:
        lock.limit(orders["memory_bytes"])
        _greet(channel, [lock.lock(bundle)] if locked else [])
        greeted = True
        if "canary" in orders:
            probe.check(Path(orders["canary"]))
            channel.sendall(frames.encode(["ready"]))
            return
        tripwire = Tripwire(bundle, channel.fileno())
        tripwire.install()
        serve = _import(bundle, orders["skill_id"], tripwire)
    except BaseException as error:  # noqa: BLE001 - the gateway reports it
        if not greeted:
            _greet(channel, [])
        channel.sendall(frames.encode(["failed", _describe(error, bundle)]))
        return
    gc.freeze()
    channel.sendall(frames.encode(["ready"]))
    fork_on_request(channel, serve)


def _greet(channel: socket.socket, descriptors: list[int]) -> None:
    """The last message that the gateway believes, since none of the bundle has run yet."""
    socket.send_fds(channel, [os.getpid().to_bytes(frames.GREETING_BYTES)], descriptors)
    for descriptor in descriptors:
        os.close(descriptor)


def _import(bundle: Path, skill_id: str, tripwire: Tripwire) -> Callable[[socket.socket], None]:
    sys.path.insert(0, str(bundle))
    skill = importlib.import_module(f"generated.{skill_id}.operations").SKILL
    handlers = importlib.import_module(f"skills.{skill_id}.handlers")
    skill.contract  # noqa: B018 - read here, so that the workers share it
    return lambda channel: worker.main(channel, skill, handlers, tripwire)


def _describe(error: BaseException, bundle: Path) -> str:
    """The message may be shown: this process has seen no call, no setting and no secret."""
    places = [
        f" at {Path(frame.f_code.co_filename).relative_to(bundle)}:{line}"
        for frame, line in walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(bundle)
    ]
    text = f"{type(error).__name__}{''.join(places[-1:])}: {str(error)[:500]}"
    return text.encode(errors="replace").decode()
