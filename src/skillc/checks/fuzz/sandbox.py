"""Runs the working tree's handlers as a gateway would: from a bundle, in the sandbox."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from skillc.checks.release.bundling import build_bundle
from skillc.compiler.spec.load import load_spec
from skillc.core.diagnostics import DiagnosticError
from skillc.core.errors import SkillcError, require_extra
from skillc.core.project import Project
from skillc.runtime.pipeline.calls import Run

# The defaults of `skillc gateway`. One caller needs few workers.
_OPTIONS = {"memory_bytes": 512 * 1024 * 1024, "workers": 4, "import_seconds": 30}


def why_unavailable() -> str:
    """Empty if this machine enforces the sandbox."""
    if sys.platform != "linux":
        return "it needs Linux"
    try:
        require_extra("gateway", "uvloop", "py_landlock", "pyseccomp")
        asyncio.run(_self_test())
    except (SkillcError, RuntimeError) as error:  # pyseccomp raises this without libseccomp.
        return str(error)
    return ""


async def _self_test() -> None:
    from skillc.gateway.sandbox.zygote import ForkServer, SandboxOptions, Zygote

    with closing(ForkServer(SandboxOptions(True, **_OPTIONS))) as fork_server:
        await Zygote(fork_server).self_test()


@asynccontextmanager
async def sandboxed(project: Project, skill: str) -> AsyncIterator[Run]:
    from skillc.gateway.sandbox.pool import WorkerPool
    from skillc.gateway.sandbox.zygote import ForkServer, SandboxOptions, StartError

    spec = load_spec(project, skill, validate=False)
    with (
        closing(ForkServer(SandboxOptions(True, **_OPTIONS))) as fork_server,
        closing(WorkerPool(fork_server, build_bundle(project, spec))) as pool,
    ):
        try:
            await pool.start()
        except StartError as error:
            message = f"{skill} does not start in the gateway's sandbox: {error}"
            raise DiagnosticError([spec.diagnostic("sandbox-start", message, "/x-skill")]) from None
        yield pool.run
