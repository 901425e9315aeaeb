"""The commands for running a gateway: `gateway`, `keys` and `logs`."""

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.shared import (
    OPERATORS,
    ClaimsOption,
    Format,
    FormatOption,
    Table,
    empty_without_registry,
    note,
    parse_claims,
    parse_time,
    print_json,
    registry,
    registry_url,
)
from skillc.diagnostics import counted, printable_lines
from skillc.errors import SkillcError, require_extra
from skillc.jsonvalue import Json, dumps

if TYPE_CHECKING:
    from skillc.registry.calls import Filter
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
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from skillc.contract.model import RateLimit
    from skillc.registry import keys

    held, limit = parse_claims(claims), RateLimit.parse(rate_limit)
    if rate_limit is not None and limit is None:
        raise SkillcError(
            "--rate-limit takes a number of calls for each second, minute, hour or day, "
            f"such as 100/minute, not {rate_limit!r}"
        )
    end = parse_time("--expires", expires, ahead=True) if expires is not None else None
    with registry(create=True) as db:
        print(keys.create(db, user, [*scopes, *context.args], end, claims=held, rate_limit=limit))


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
    output: FormatOption = Format.TEXT,
) -> None:
    """Revoke a key. Gateways refuse it within seconds."""
    from skillc.registry import keys

    if bool(key) == bool(user):
        raise SkillcError("give either a key's id, as `skillc keys list` shows it, or --user")
    with registry() as db:
        _print_keys(_key_records(db, keys.revoke(db, key=key, user_id=user)), output)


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


_logs = typer.Typer()
app.add_typer(_logs, name="logs", rich_help_panel=OPERATORS)

_TABLE_ROWS = 100
_MAX_INTEGER = 2**31 - 1
_WHEN = "A time, or a span back from now such as 15m."

_SkillOption = Annotated[str | None, typer.Option(metavar="ID", help="Only this skill's calls.")]


@_logs.callback(invoke_without_command=True)
def logs(
    context: typer.Context,
    skill: _SkillOption = None,
    version: Annotated[int | None, typer.Option(min=0, max=_MAX_INTEGER, metavar="N")] = None,
    operation: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID")] = None,
    status: Annotated[str | None, typer.Option(help="Such as 422, 5xx or unfinished.")] = None,
    call: Annotated[str | None, typer.Option(metavar="ID", help="One call, in full.")] = None,
    trace: Annotated[
        str | None, typer.Option(metavar="ID", help="A trace's id, or a whole traceparent.")
    ] = None,
    staging: Annotated[bool, typer.Option("--staging", help="Only staging calls.")] = False,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=0, max=_MAX_INTEGER, metavar="N", help="The latest N. Default: 100, in JSON all."
        ),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show the log of calls, oldest first. JSON has one object per line."""
    from skillc.registry import calls

    wanted = calls.Filter(
        skill_id=skill,
        version=version,
        operation=operation,
        user_id=user,
        call_id=call,
        trace_id=None if trace is None else _trace_id(trace),
        statuses=_statuses(status),
        unfinished=status == "unfinished",
        staging=staging,
        since=None if since is None else parse_time("--since", since),
        until=None if until is None else parse_time("--until", until),
    )
    if context.invoked_subcommand:
        if wanted != calls.Filter() or limit is not None or follow:
            raise SkillcError("`logs prune` takes only its own options, after the word prune")
        return
    printer = _LogPrinter(output, whole=call is not None)
    latest = _TABLE_ROWS if limit is None and output == Format.TEXT and not trace else limit
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(wanted, latest, printer)
        return
    with empty_without_registry(), registry() as db:
        if printer.print(calls.read(db, wanted, latest)) == latest and limit is None:
            note(f"these are the latest {latest}; --limit shows more")


@_logs.command()
def prune(
    before: Annotated[str, typer.Option("--before", "--older-than", metavar="WHEN", help=_WHEN)],
    skill: _SkillOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Delete the records of old calls permanently."""
    from skillc.registry import calls

    old = calls.Filter(skill_id=skill, until=parse_time("--before", before))
    with registry() as db:
        count = sum(calls.count_by_status(db, old).values()) if dry_run else calls.prune(db, old)
    if output == Format.JSON:
        print_json({"records": count, "deleted": not dry_run})
    else:
        print(f"{'would delete' if dry_run else 'deleted'} {counted(count, 'record')}")


def _trace_id(text: str) -> str:
    found = re.fullmatch("(?:[0-9a-f]{2}-)?([0-9a-f]{32})(?:-.*)?", text.strip().lower())
    if not found:
        raise SkillcError(f"--trace takes 32 hexadecimal digits or a traceparent, not {text!r}")
    return found[1]


def _statuses(text: str | None) -> range | None:
    if text is None or text == "unfinished":
        return None
    if not re.fullmatch("[1-5](?:[0-9]{2}|xx)", text.lower()):
        raise SkillcError(f"--status takes a code such as 422, 5xx or unfinished, not {text!r}")
    return range(int(text.lower().replace("x", "0")), int(text.lower().replace("x", "9")) + 1)


class _LogPrinter:
    def __init__(self, output: Format, *, whole: bool) -> None:
        self._output, self._whole = output, whole
        self._table = Table(
            "TIME", "CALL", "USER", "SKILL", "VERSION", "OPERATION", "STATUS", "MS", "NOTES"
        )

    def print(self, records: Iterable[Json]) -> int:
        count, pending = 0, iter(records)
        while page := list(islice(pending, 1000)):
            count += len(page)
            if self._output == Format.JSON:
                print("\n".join(map(_json_line, page)))
            elif self._whole:
                print(printable_lines(dumps(page[0], indent=2)))
            else:
                self._table.print(map(_cells, page))
            sys.stdout.flush()
        return count


def _json_line(record: Json) -> str:
    """Also escapes the characters that JSON allows but that end a line or control a terminal."""
    risky = "[\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
    return re.sub(risky, lambda found: f"\\u{ord(found[0]):04x}", dumps(record))


def _cells(record: Json) -> list[object]:
    error, actions, duration = record["error"], len(record["actions"] or ()), record["duration_ms"]
    notes = (
        record["read_only"] and "staging",
        isinstance(error, dict) and error.get("code"),
        record["replay_of"] and "repeated answer",
        actions and counted(actions, "action"),
    )
    return [
        *(record[k] for k in ("time", "call_id", "user_id", "skill_id", "version", "operation")),
        record["status"] or "unfinished",
        None if duration is None else f"{duration:.1f}",
        ", ".join(map(str, filter(None, notes))),
    ]


def _follow(wanted: "Filter", latest: int | None, printer: _LogPrinter) -> None:
    from skillc.registry import calls
    from skillc.registry.connection import Registry, RegistryUnavailable
    from skillc.registry.location import connection_thread

    with registry(create=True) as db:
        follower = calls.Follower(db, wanted)
        printer.print(map(follower.mark_seen, calls.read(db, wanted, latest)))
    thread, is_down = connection_thread(registry_url()), False
    while True:
        try:
            printer.print(thread.submit(lambda raw: follower.wait(Registry(raw))).result())
            is_down = False
        except RegistryUnavailable as error:
            if not is_down:
                note(f"{error}; trying again")
            is_down = True
            time.sleep(1)
