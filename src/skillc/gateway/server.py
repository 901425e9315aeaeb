"""Starts and stops a gateway."""

import asyncio
import logging
import resource
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from types import FrameType

import uvicorn
import uvloop

from skillc.core.errors import SkillcError
from skillc.core.project import Project
from skillc.gateway.access import Authenticator
from skillc.gateway.admission import Admission
from skillc.gateway.app import Gateway
from skillc.gateway.metadata import ResourceMetadata, public_url, resource_urls
from skillc.gateway.metrics import MeteredLog
from skillc.gateway.refusals import RefusalCountingLog
from skillc.gateway.sandbox.zygote import ForkServer, SandboxOptions, StartError, Zygote
from skillc.gateway.shadow.runs import ShadowManager
from skillc.gateway.slow_clients import LimitedConnection, close_slow_connections
from skillc.gateway.tokens import TokenVerifier
from skillc.gateway.versions import Staging, VersionHost, VersionManager
from skillc.registry.client import RegistryClient
from skillc.registry.location import connect, database_url
from skillc.registry.log import open_log
from skillc.registry.releases.approvals import Policy
from skillc.runtime.http.listening import bind, tune_garbage_collection
from skillc.runtime.pipeline.guards import Guards
from skillc.runtime.tracing.telemetry import exporting_spans

_CONNECT_SECONDS = 5
_FIRST_WARMING_SECONDS = 20
_SHUTDOWN_GRACE_SECONDS = 5
_TICKS_PER_SECOND = 10
_SWITCH_SECONDS = 0.001
"""How long a thread that validates may keep the interpreter's lock from the event loop."""
_KEEP_ALIVE_SECONDS = 75  # Load balancers commonly keep a connection for 60.

_console = logging.getLogger("skillc")


@dataclass(frozen=True)
class GatewayOptions:
    host: str
    port: int
    sandbox: SandboxOptions
    max_calls: int
    lame_duck_seconds: int
    drain_seconds: int


def run(options: GatewayOptions, environ: Mapping[str, str]) -> None:
    """Returns after SIGTERM or SIGINT, once the running calls have finished."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    _console.addHandler(handler)
    _console.setLevel(logging.INFO)
    _console.propagate = False
    with suppress(ValueError, OSError):  # Each worker and each connection takes a descriptor.
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with bind(options.host, options.port) as listener, suppress(KeyboardInterrupt):
        uvloop.run(_serve(options, environ, listener))


async def _serve(
    options: GatewayOptions, environ: Mapping[str, str], listener: socket.socket
) -> None:
    port = listener.getsockname()[1]
    name = f"{socket.gethostname()}:{port}-{token_hex(2)}"
    async with _open_gateway(options, environ, name) as gateway:
        config = uvicorn.Config(
            gateway,
            interface="asgi3",
            lifespan="off",
            http=LimitedConnection,
            ws="none",
            log_level="error",
            access_log=False,  # A URL can hold personal data.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_lame_duck=options.lame_duck_seconds,
            timeout_graceful_shutdown=options.drain_seconds + _SHUTDOWN_GRACE_SECONDS,
        )
        tune_garbage_collection()
        sys.setswitchinterval(_SWITCH_SECONDS)
        _console.info("gateway %s is listening on %s, port %d", name, options.host, port)
        await _GatewayServer(config, gateway, options).serve([listener])
        _console.info("the gateway has stopped")


@asynccontextmanager
async def _open_gateway(
    options: GatewayOptions, environ: Mapping[str, str], name: str
) -> AsyncIterator[Gateway]:
    url, public = database_url(environ), public_url(environ)
    policy = Policy.configured(environ)
    tokens = TokenVerifier.configured(environ, *resource_urls(public))
    metadata = ResourceMetadata(public, tokens, environ) if public else None
    async with AsyncExitStack() as stack:
        stack.enter_context(exporting_spans(environ))
        fork_server = ForkServer(options.sandbox)
        stack.callback(fork_server.close)
        await _test_sandbox(fork_server)
        registry, database_log = RegistryClient(url, policy=policy), open_log(url)
        counting_log = RefusalCountingLog(database_log)
        log, guards = MeteredLog(counting_log), Guards(database_log.store)
        host = VersionHost(
            registry, fork_server, log, guards, environ, _state_dir(), Admission(options.max_calls)
        )
        database_log.count_running = host.count_running
        manager, staging = VersionManager(host, name, counting_log), Staging(host)
        for part in (registry, database_log, counting_log, host, staging, manager):
            stack.push_async_callback(part.aclose)
        # A migration can take longer than any poll may.
        connect(url, timeout=_CONNECT_SECONDS).close()
        await manager.start(_FIRST_WARMING_SECONDS)
        stack.push_async_callback(ShadowManager(host, name).aclose)
        gateway = Gateway(host, Authenticator(registry, tokens), manager, staging, log, metadata)
        async with gateway.mcp.lifespan(), database_log.store.sweeping():
            yield gateway


class _GatewayServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, gateway: Gateway, options: GatewayOptions) -> None:
        super().__init__(config)
        self._gateway, self._options = gateway, options

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again before cleaning up."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self._gateway.is_stopping = True

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SECOND == 0:
            close_slow_connections(self.server_state.connections, time.monotonic())
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        _console.info("stopping: running calls may finish")
        loop, lame_duck = asyncio.get_running_loop(), self._options.lame_duck_seconds
        loop.call_later(lame_duck, self._gateway.mcp.close_streams)
        loop.call_later(lame_duck + self._options.drain_seconds, self._gateway.host.interrupt)
        await super().shutdown(sockets)


async def _test_sandbox(fork_server: ForkServer) -> None:
    if not fork_server.options.enabled:
        _console.warning("the sandbox is OFF: handlers can do whatever this process can")
        return
    try:
        if sys.platform != "linux":
            raise StartError("it needs Linux, with Landlock and seccomp")
        await Zygote(fork_server).self_test()
    except StartError as error:
        raise SkillcError(
            f"the sandbox does not work here: {error}. "
            "To run handlers without it, pass --unsafe-no-sandbox"
        ) from None


def _state_dir() -> Path:
    """The folder for skills' embedded databases, which `serve` uses too."""
    try:
        return Project.find().state
    except SkillcError:
        return Path(".skillc").absolute()
