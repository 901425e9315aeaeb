"""Starts and stops a gateway."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from types import FrameType

import uvicorn
import uvloop

from skillc.errors import SkillcError
from skillc.gateway.access import Access
from skillc.gateway.app import Gateway
from skillc.gateway.manager import VersionManager
from skillc.gateway.metrics import MeteredLog
from skillc.gateway.protocol import LimitedProtocol
from skillc.gateway.sandbox.nursery import CannotStart, ForkServer, SandboxOptions
from skillc.gateway.sandbox.parent import Zygote
from skillc.gateway.staging import Staging
from skillc.gateway.tokens import Tokens
from skillc.gateway.version import Host
from skillc.project import Project
from skillc.registry.client import RegistryClient
from skillc.registry.location import database_url
from skillc.registry.log import open_log

_FIRST_WARMING_SECONDS = 20
_LAST_ANSWERS_SECONDS = 5
_KEEP_ALIVE_SECONDS = 75  # Load balancers commonly keep a connection for 60.

_console = logging.getLogger("skillc")


@dataclass(frozen=True)
class Options:
    host: str
    port: int
    sandbox: SandboxOptions
    max_calls: int
    lame_duck_seconds: int
    drain_seconds: int


def run(options: Options, environ: Mapping[str, str]) -> None:
    """Returns after SIGTERM or SIGINT, once the running calls have finished."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    _console.addHandler(handler)
    _console.setLevel(logging.INFO)
    _console.propagate = False
    with suppress(ValueError, OSError):  # Each worker and each connection takes a descriptor.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with _bind(options.host, options.port) as listener, suppress(KeyboardInterrupt):
        uvloop.run(_serve(options, environ, listener))


async def _serve(options: Options, environ: Mapping[str, str], listener: socket.socket) -> None:
    port = listener.getsockname()[1]
    name = f"{socket.gethostname()}:{port}-{token_hex(2)}"
    async with _opened(options, environ, name) as gateway:
        config = uvicorn.Config(
            gateway,
            interface="asgi3",
            lifespan="off",
            http=LimitedProtocol,
            ws="none",
            log_level="error",
            access_log=False,  # A URL can hold personal data.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_lame_duck=options.lame_duck_seconds,
            timeout_graceful_shutdown=options.drain_seconds + _LAST_ANSWERS_SECONDS,
        )
        gc.freeze()
        _console.info("gateway %s is listening on %s, port %d", name, options.host, port)
        await _Server(config, gateway, options).serve([listener])
        _console.info("the gateway has stopped")


@asynccontextmanager
async def _opened(
    options: Options, environ: Mapping[str, str], name: str
) -> AsyncIterator[Gateway]:
    url, tokens = database_url(environ), Tokens.configured(environ)
    async with AsyncExitStack() as stack:
        nursery = ForkServer(options.sandbox)
        stack.callback(nursery.close)
        await _test_lock(nursery)
        registry, written = RegistryClient(url), open_log(url)
        log = MeteredLog(written)
        host = Host(registry, nursery, log, environ, _state_dir(), options.max_calls)
        switchboard, staging = VersionManager(host, name), Staging(host)
        for part in (registry, written, host, staging, switchboard):
            stack.push_async_callback(part.aclose)
        await switchboard.start(_FIRST_WARMING_SECONDS)
        gateway = Gateway(host, Access(registry, tokens), switchboard, staging, log)
        async with gateway.mcp.lifespan():
            yield gateway


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, gateway: Gateway, options: Options) -> None:
        super().__init__(config)
        self._gateway, self._options = gateway, options

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again before cleaning up."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self._gateway.is_stopping = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        _console.info("stopping: running calls may finish")
        loop, lame_duck = asyncio.get_running_loop(), self._options.lame_duck_seconds
        loop.call_later(lame_duck, self._gateway.mcp.close_streams)
        loop.call_later(lame_duck + self._options.drain_seconds, self._gateway.host.interrupt)
        await super().shutdown(sockets)


async def _test_lock(nursery: ForkServer) -> None:
    if not nursery.options.locked:
        _console.warning("the sandbox is OFF: handlers can do whatever this process can")
        return
    try:
        if sys.platform != "linux":
            raise CannotStart("it needs Linux, with Landlock and seccomp")
        await Zygote(nursery).probe()
    except CannotStart as error:
        raise SkillcError(
            f"the sandbox does not work here: {error}. "
            "To run handlers without it, pass --unsafe-no-sandbox"
        ) from None


def _bind(host: str, port: int) -> socket.socket:
    """At once, so that a taken port shows before any warming. It listens only afterwards."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, TypeError) as error:
        listener.close()
        why = os.strerror(code) if (code := getattr(error, "errno", 0)) > 0 else "no such address"
        raise SkillcError(f"cannot listen on {host!r}, port {port}: {why}") from None
    return listener


def _state_dir() -> Path:
    """For the embedded databases of skills, which are the same files as under `serve`."""
    try:
        return Project.find().state
    except SkillcError:
        return Path(".skillc").absolute()
