"""The commands for running a gateway: `gateway` and `keys`."""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.shared import (
    OPERATORS,
    ByOption,
    ClaimsOption,
    Format,
    FormatOption,
    Table,
    actor,
    empty_without_registry,
    parse_claims,
    print_json,
    registry,
)
from skillc.core.errors import SkillcError, require_extra
from skillc.core.jsonvalue import Json
from skillc.registry.parsing import parse_time

if TYPE_CHECKING:
    from skillc.registry.connection import Registry
    from skillc.registry.keys import Key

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
        int,
        typer.Option(min=0, max=3600, help="After SIGTERM: keep serving while /readyz says 503."),
    ] = 0,
    drain_seconds: Annotated[
        int, typer.Option(min=0, max=3600, help="After that: how long running calls may take.")
    ] = 30,
    unsafe_no_sandbox: Annotated[
        bool,
        typer.Option("--unsafe-no-sandbox", help="Skip the sandbox policy, as on macOS."),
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


_keys = typer.Typer(no_args_is_help=True, help="Create, list and revoke API keys.")
app.add_typer(_keys, name="keys", rich_help_panel=OPERATORS)


@_keys.command(context_settings={"allow_extra_args": True})
def create(
    context: typer.Context,
    user: Annotated[str, typer.Argument(metavar="USER", help="The user_id of its calls.")],
    scopes: Annotated[
        list[str],
        typer.Option(
            "--scope", metavar="S...", help="A skill's id, <id>:<scope> or skillc:review."
        ),
    ],
    expires: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A time, or a span such as 90d.")
    ] = None,
    claims: ClaimsOption = None,
    rate_limit: Annotated[
        str | None, typer.Option(metavar="N/PERIOD", help="Such as 100/minute, for all its calls.")
    ] = None,
    by: ByOption = None,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from skillc.core.contract.model import RateLimit
    from skillc.registry import keys

    held, limit = parse_claims(claims), RateLimit.parse(rate_limit)
    if rate_limit is not None and limit is None:
        raise SkillcError(
            "--rate-limit takes a number of calls for each second, minute, hour or day, "
            f"such as 100/minute, not {rate_limit!r}"
        )
    end = parse_time("--expires", expires, ahead=True) if expires is not None else None
    with registry(create=True) as db:
        scopes = [*scopes, *context.args]
        print(keys.create(db, user, scopes, end, claims=held, rate_limit=limit, actor=actor(by)))


@_keys.command("list")
def list_(output: FormatOption = Format.TEXT) -> None:
    """Show every key's id, user, state, limit, claims and scopes."""
    from skillc.registry import keys

    found: list[Json] = []
    with empty_without_registry(), registry() as db:
        found = _key_records(db, keys.list_all(db))
    _print_keys(found, output)


@_keys.command()
def revoke(
    key: Annotated[
        str | None, typer.Argument(metavar="[KEY]", help="A key's id, or the key itself.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="Revoke every key of this user.")] = None,
    by: ByOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Revoke a key. Gateways refuse it within seconds."""
    from skillc.registry import keys

    if bool(key) == bool(user):
        raise SkillcError("give either a key's id, as `skillc keys list` shows it, or --user")
    with registry() as db:
        revoked = keys.revoke(db, key=key, user_id=user, actor=actor(by))
        _print_keys(_key_records(db, revoked), output)


def _key_records(db: "Registry", keys: "list[Key]") -> list[Json]:
    now = db.now()
    return [asdict(key) | {"scopes": list(key.scopes), "state": key.state(now)} for key in keys]


def _print_keys(records: list[Json], output: Format) -> None:
    if output == Format.JSON:
        print_json({"keys": records})
        return
    columns = ("key_id", "user_id", "state", "created_at", "expires_at", "rate_limit")
    Table("ID", "USER", "STATE", "CREATED", "EXPIRES", "LIMIT", "CLAIMS", "SCOPES").print(
        (
            *(record[name] for name in columns),
            " ".join(f"{name}={value}" for name, value in record["claims"].items()) or None,
            " ".join(record["scopes"]),
        )
        for record in records
    )
