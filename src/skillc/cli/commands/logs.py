import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.operating import Table, empty_without_registry, moment, note, registry, registry_url
from skillc.cli.shared import OPERATORS, Format, FormatOption, print_json
from skillc.diagnostics import printable
from skillc.errors import SkillcError
from skillc.jsonvalue import Json, dumps

if TYPE_CHECKING:
    from skillc.registry.calls import Filter

app = typer.Typer()
_logs = typer.Typer()
app.add_typer(_logs, name="logs", rich_help_panel=OPERATORS)

_TABLE_ROWS = 100
_MAX_INTEGER = 2**31 - 1
_WHEN = "A time, or a span back from now such as 15m."

Skill = Annotated[str | None, typer.Option(metavar="ID", help="Only this skill's calls.")]


@_logs.callback(invoke_without_command=True)
def logs(
    context: typer.Context,
    skill: Skill = None,
    version: Annotated[int | None, typer.Option(min=0, max=_MAX_INTEGER, metavar="N")] = None,
    operation: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID")] = None,
    status: Annotated[str | None, typer.Option(help="Such as 422, 5xx or unfinished.")] = None,
    call: Annotated[str | None, typer.Option(metavar="ID", help="One call, in full.")] = None,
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
    """Show the log of calls, oldest first. JSON is one object a line."""
    from skillc.registry import calls

    wanted = calls.Filter(
        skill_id=skill,
        version=version,
        operation=operation,
        user_id=user,
        call_id=call,
        statuses=_statuses(status),
        unfinished=status == "unfinished",
        staging=staging,
        since=None if since is None else moment("--since", since),
        until=None if until is None else moment("--until", until),
    )
    if context.invoked_subcommand:
        if wanted != calls.Filter() or limit is not None or follow:
            raise SkillcError("`logs prune` takes only its own options, after the word prune")
        return
    printer = _Printer(output, whole=call is not None)
    latest = _TABLE_ROWS if limit is None and output == Format.TEXT else limit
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
    skill: Skill = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Delete the records of old calls, for good."""
    from skillc.registry import calls

    old = calls.Filter(skill_id=skill, until=moment("--before", before))
    with registry() as db:
        count = sum(calls.count_by_status(db, old).values()) if dry_run else calls.prune(db, old)
    if output == Format.JSON:
        print_json({"records": count, "deleted": not dry_run})
    else:
        print(f"{'would delete' if dry_run else 'deleted'} {count} record{'s' * (count != 1)}")


def _statuses(text: str | None) -> range | None:
    if text is None or text == "unfinished":
        return None
    if not re.fullmatch("[1-5](?:[0-9]{2}|xx)", text.lower()):
        raise SkillcError(f"--status takes a code such as 422, 5xx or unfinished, not {text!r}")
    return range(int(text.lower().replace("x", "0")), int(text.lower().replace("x", "9")) + 1)


class _Printer:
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
                print("\n".join(map(printable, dumps(page[0], indent=2).split("\n"))))
            else:
                self._table.print(map(_cells, page))
            sys.stdout.flush()
        return count


def _json_line(record: Json) -> str:
    """JSON leaves some characters unescaped that end a line or steer a terminal."""
    risky = "[\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
    return re.sub(risky, lambda found: f"\\u{ord(found[0]):04x}", dumps(record))


def _cells(record: Json) -> list[object]:
    error, actions, duration = record["error"], len(record["actions"] or ()), record["duration_ms"]
    notes = (
        record["read_only"] and "staging",
        isinstance(error, dict) and error.get("code"),
        actions and f"{actions} action{'s' * (actions > 1)}",
    )
    return [
        *(record[k] for k in ("time", "call_id", "user_id", "skill_id", "version", "operation")),
        record["status"] or "unfinished",
        None if duration is None else f"{duration:.1f}",
        ", ".join(map(str, filter(None, notes))),
    ]


def _follow(wanted: "Filter", latest: int | None, printer: _Printer) -> None:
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
