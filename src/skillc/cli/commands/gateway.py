import os
from typing import Annotated

import typer

from skillc.cli.shared import OPERATORS
from skillc.errors import SkillcError, require_extra

app = typer.Typer()


@app.command(rich_help_panel=OPERATORS)
def gateway(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8080,
    max_calls: Annotated[
        int, typer.Option(min=1, help="Calls that may run at once. More are refused with 503.")
    ] = 256,
    max_workers: Annotated[
        int, typer.Option(min=1, help="Processes for each version. Each runs one call at a time.")
    ] = 64,
    memory_mb: Annotated[
        int, typer.Option(min=128, max=2**30, help="Address space for each process.")
    ] = 512,
    import_seconds: Annotated[
        int, typer.Option(min=1, max=3600, help="How long importing a version's handlers may take.")
    ] = 30,
    lame_duck_seconds: Annotated[
        int, typer.Option(min=0, max=3600, help="After SIGTERM: serve on while /readyz says 503.")
    ] = 0,
    drain_seconds: Annotated[
        int, typer.Option(min=0, max=3600, help="After that: how long running calls may take.")
    ] = 30,
    unsafe_no_sandbox: Annotated[
        bool,
        typer.Option("--unsafe-no-sandbox", help="Run handlers without the sandbox, as on macOS."),
    ] = False,
) -> None:
    """Serve the registry's active versions: authenticated, sandboxed and logged."""
    if os.name != "posix":
        raise SkillcError("the gateway needs Linux, or macOS with --unsafe-no-sandbox")
    require_extra("gateway", "jwt", "cryptography", "prometheus_client")
    from skillc.gateway.sandbox.zygote import SandboxOptions
    from skillc.gateway.server import GatewayOptions, run

    sandbox = SandboxOptions(
        enabled=not unsafe_no_sandbox,
        memory_bytes=memory_mb * 1024 * 1024,
        workers=max_workers,
        import_seconds=import_seconds,
    )
    run(
        GatewayOptions(host, port, sandbox, max_calls, lame_duck_seconds, drain_seconds), os.environ
    )
