"""Runs the working tree's handlers as a gateway would: from a bundle, in the sandbox."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from typing import TYPE_CHECKING

from skillc.checks.release.bundling import build_bundle
from skillc.compiler.spec.load import load_spec
from skillc.core.diagnostics import DiagnosticError
from skillc.core.errors import SkillcError, require_extra
from skillc.core.project import Project
from skillc.runtime.pipeline.calls import Run

if TYPE_CHECKING:
    from skillc.gateway.sandbox.zygote import ForkServer

# The defaults of `skillc gateway`. One caller needs few workers.
_OPTIONS = {"memory_bytes": 512 * 1024 * 1024, "workers": 4, "import_seconds": 30}


class NoSandboxError(Exception):
    """Says why this machine does not enforce the sandbox."""


@contextmanager
def checked_fork_server() -> Iterator["ForkServer"]:
    """Starts the process that forks the sandbox's workers, and tests that the sandbox holds."""
    if sys.platform != "linux":
        raise NoSandboxError("it needs Linux")
    with ExitStack() as stack:
        try:
            require_extra("gateway", "uvloop", "py_landlock", "pyseccomp")
            from skillc.gateway.sandbox.zygote import ForkServer, SandboxOptions

            fork_server = stack.enter_context(closing(ForkServer(SandboxOptions(True, **_OPTIONS))))
            asyncio.run(_self_test(fork_server))
        except (SkillcError, RuntimeError) as error:  # pyseccomp raises this without libseccomp.
            raise NoSandboxError(str(error)) from None
        yield fork_server


async def _self_test(fork_server: "ForkServer") -> None:
    from skillc.gateway.sandbox.zygote import Zygote

    await Zygote(fork_server).self_test()


@asynccontextmanager
async def sandboxed(fork_server: "ForkServer", project: Project, skill: str) -> AsyncIterator[Run]:
    from skillc.gateway.sandbox.pool import WorkerPool
    from skillc.gateway.sandbox.zygote import StartError

    spec = load_spec(project, skill, validate=False)
    with closing(WorkerPool(fork_server, build_bundle(project, spec))) as pool:
        try:
            await pool.start()
        except StartError as error:
            message = f"{skill} does not start in the gateway's sandbox: {error}"
            raise DiagnosticError([spec.diagnostic("sandbox-start", message, "/x-skill")]) from None
        yield pool.run
