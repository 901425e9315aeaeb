"""The commands for the log: `logs`, its subcommands, and `report`."""

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.shared import (
    OPERATORS,
    ByOption,
    Format,
    FormatOption,
    NoteOption,
    Table,
    actor,
    empty_without_registry,
    note,
    print_json,
    registry,
    registry_url,
)
from skillc.core.diagnostics import counted, printable, printable_lines
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, dumps
from skillc.registry.parsing import parse_statuses, parse_time, parse_trace_id, parse_until

if TYPE_CHECKING:
    from skillc.registry.log.calls import Filter
    from skillc.registry.signing.signers import AllowedSigners
    from skillc.registry.verify import Checkpoint
    from skillc.runtime.audit.subjects import Pseudonyms

app = typer.Typer()
_logs = typer.Typer()
app.add_typer(_logs, name="logs", rich_help_panel=OPERATORS)

_REPORT_FILE = "skillc-report.html"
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
    subject: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Calls about the person with this value.")
    ] = None,
    failures: Annotated[
        bool, typer.Option("--failures", help="Only calls with 4xx, 5xx or no end.")
    ] = False,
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
    from skillc.registry.log import calls

    key = None if subject is None else _subject_key()
    wanted = calls.Filter(
        skill_id=skill,
        version=version,
        operation=operation,
        user_id=user,
        call_id=call,
        trace_id=None if trace is None else parse_trace_id("--trace", trace),
        subject=key.of(subject or "") if key else None,
        statuses=parse_statuses("--status", status),
        unfinished=status == "unfinished",
        failures=failures,
        staging=staging,
        since=None if since is None else parse_time("--since", since),
        until=None if until is None else parse_until("--until", until),
    )
    if context.invoked_subcommand:
        if wanted != calls.Filter() or limit is not None or follow:
            name = context.invoked_subcommand
            raise SkillcError(f"`logs {name}` takes only its own options, after the word {name}")
        return
    printer = _LogPrinter(output, whole=call is not None)
    is_search = trace is not None or subject is not None
    latest = _TABLE_ROWS if limit is None and output == Format.TEXT and not is_search else limit
    if key:
        _note_gaps(key)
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
    by: ByOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Delete the records of old calls permanently."""
    from skillc.registry.log import calls

    old = calls.Filter(skill_id=skill, until=parse_time("--before", before))
    with registry() as db:
        if dry_run:
            count = sum(calls.count_by_status(db, old).values())
        else:
            count = calls.prune(db, old, actor(by))
    if output == Format.JSON:
        print_json({"records": count, "deleted": not dry_run})
    else:
        print(f"{'would delete' if dry_run else 'deleted'} {counted(count, 'record')}")


@_logs.command()
def erase(
    subject: Annotated[str, typer.Option(metavar="VALUE", help="What identifies the person.")],
    by: ByOption = None,
    reason: NoteOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Remove the links between a person and calls permanently. The calls stay."""
    from skillc.registry.log import subjects

    key = _subject_key()
    if reason and subject.strip().casefold() in reason.casefold():
        raise SkillcError("--note stays in the history, so it must not name the person")
    _note_gaps(key)
    with registry() as db:
        count = subjects.erase(db, key.of(subject), actor(by), reason)
    if output == Format.JSON:
        print_json({"calls": count})
    else:
        print(f"unlinked {counted(count, 'call')}")


SignersOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="An allowed-signers file with the gateways' public keys."),
]
CheckpointOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The output of an earlier `logs checkpoint`.")
]

UnsignedOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A checkpoint whose writers --signers accepts unsigned."),
]


@_logs.command()
def verify(
    signers: SignersOption = None,
    checkpoint: CheckpointOption = None,
    accept_unsigned: UnsignedOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Find records and events that were edited, removed, added or reordered. Exit 1 if any."""
    from skillc.registry import verify

    trusted = read_trust(signers, checkpoint, accept_unsigned)
    with registry() as db:
        result = verify.verify(db, *trusted)
    if output == Format.JSON:
        print_json(result.as_json())
    else:
        for line in (*(finding.message for finding in result.findings), *result.summary()):
            print(printable(line))
    if result.problems:
        raise typer.Exit(1)


def read_trust(
    signers: Path | None, checkpoint: Path | None, accept_unsigned: Path | None
) -> "tuple[AllowedSigners | None, Checkpoint | None, Checkpoint | None]":
    from skillc.registry.signing.signers import AllowedSigners
    from skillc.registry.verify import read_checkpoint

    known, accepted = (
        read_checkpoint(path.read_bytes(), str(path)) if path else None
        for path in (checkpoint, accept_unsigned)
    )
    return AllowedSigners(signers) if signers else None, known, accepted


@_logs.command()
def checkpoint() -> None:
    """Print the head of each chain as JSON, to keep where the database's owner cannot write."""
    from msgspec import to_builtins

    from skillc.registry import verify

    with registry() as db:
        print_json(to_builtins(verify.checkpoint(db)))


class _ReportFormat(StrEnum):
    HTML = "html"
    JSON = "json"


@app.command(rich_help_panel=OPERATORS)
def report(
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "--output",
            "-o",
            metavar="FILE",
            dir_okay=False,
            help=f"Default: standard output, or {_REPORT_FILE} for HTML at a terminal.",
        ),
    ] = None,
    signers: SignersOption = None,
    checkpoint: CheckpointOption = None,
    accept_unsigned: UnsignedOption = None,
    output: Annotated[
        _ReportFormat | None, typer.Option("--format", help="Default: html, or json for FILE.json.")
    ] = None,
) -> None:
    """Write what an auditor asks about a period: data, versions, approvals, access and calls."""
    from skillc.checks.release.report import as_html, build
    from skillc.registry.releases.approvals import Policy
    from skillc.registry.verify import verify

    start = None if since is None else parse_time("--since", since)
    end = None if until is None else parse_until("--until", until)
    trusted, policy = (
        read_trust(signers, checkpoint, accept_unsigned),
        Policy.configured(os.environ),
    )
    with registry() as db:
        verification = verify(db, *trusted)
        found = build(db, verification, since=start, until=end, policy=policy)
    if output == _ReportFormat.JSON or (output is None and out and out.suffix == ".json"):
        text = dumps(found, indent=2) + "\n"
    else:
        text = as_html(found)
        out = out or (Path(_REPORT_FILE) if sys.stdout.isatty() else None)
    data = text.encode(errors="backslashreplace")
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(data)
        print(f"wrote {out}")
    else:
        sys.stdout.buffer.write(data)
    if verification.problems:
        note(f"the report lists {counted(verification.problems, 'problem')} in the log")


def _subject_key() -> "Pseudonyms":
    from skillc.registry.log.subjects import stored_key
    from skillc.runtime.audit.subjects import KEY_VARIABLE, Pseudonyms

    if (key := Pseudonyms.configured(os.environ) or stored_key(registry_url())) is None:
        raise SkillcError(f"--subject needs {KEY_VARIABLE}, with the value that the servers have")
    return key


def _note_gaps(key: "Pseudonyms") -> None:
    from skillc.registry.location import NoRegistry
    from skillc.registry.log.subjects import search_gaps

    with suppress(NoRegistry), registry() as db:
        for gap in search_gaps(db, key):
            note(gap)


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
        "damaged" in record and f"damaged: {' '.join(record['damaged'])}",
        record["replay_of"] and "repeated answer",
        record["call_count"] > 1 and counted(record["call_count"], "call"),
        actions and counted(actions, "action"),
    )
    return [
        *(record[k] for k in ("time", "call_id", "user_id", "skill_id", "version", "operation")),
        record["status"] or "unfinished",
        None if duration is None else f"{duration:.1f}",
        ", ".join(map(str, filter(None, notes))),
    ]


def _follow(wanted: "Filter", latest: int | None, printer: _LogPrinter) -> None:
    from skillc.registry.connection import Registry, RegistryUnavailable
    from skillc.registry.location import connection_thread
    from skillc.registry.log import calls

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
