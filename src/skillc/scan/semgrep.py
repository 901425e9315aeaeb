"""semgrep's findings under our own rules, offline."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skillc.scan.findings import UNSCANNABLE, Finding, NotRun
from skillc.scan.programs import find_program, json_report
from skillc.scan.settings import Settings
from skillc.scan.sources import Source, copy_out

_OPTIONS = (
    f"--config={Path(__file__).with_name('rules.yml')}",
    "--metrics=off",
    "--disable-version-check",
    "--disable-nosem",
    "--no-git-ignore",
    "--no-rewrite-rule-ids",
    "--max-target-bytes=0",
    "--timeout=60",
    "--json",
    "--quiet",
)
# A run that does not report this file has not applied the rules.
_PLANTED = Source("planted.py", text="import socket as s  # nosemgrep\n", is_code=True)


def run(sources: Sequence[Source], folder: Path, settings: Settings) -> Iterator[Finding]:
    program = find_program("semgrep", settings.semgrep, settings)
    code = [source for source in sources if source.is_code]
    if not code:
        return
    copies = copy_out([*code, _PLANTED], folder)
    try:
        # The same engine without its Python front end, which takes ten times as long.
        found = _scan([program, "scan", "--experimental"], copies, folder, settings)
    except NotRun:
        found = _scan([program, "scan"], copies, folder, settings)
    yield from (finding for finding in found if finding.source is not _PLANTED)


def _scan(
    command: list[str], copies: dict[str, Source], folder: Path, settings: Settings
) -> list[Finding]:
    private = {
        "SEMGREP_SETTINGS_FILE": str(folder / "settings.yml"),
        "SEMGREP_LOG_FILE": str(folder / "log"),
    }
    # Files that are named one by one are subject to no ignore list.
    command = [*command, *_OPTIONS, *copies]
    _, report = json_report(command, folder, settings, exit_codes=(0, 1), variables=private)
    found = [_finding(result, copies[Path(result["path"]).name]) for result in report["results"]]
    if not any(finding.source is _PLANTED for finding in found):
        raise NotRun("it missed the fault in a test file, so it cannot be trusted")
    if any(error["level"] == "error" and "path" not in error for error in report["errors"]):
        raise NotRun("it could not apply every rule; try a newer version")
    read = {Path(name).name for name in report["paths"]["scanned"]}
    read -= {Path(error["path"]).name for error in report["errors"] if "path" in error}
    unread = "semgrep could not parse all of this file, or ran out of time on it"
    return found + [Finding(copies[name], UNSCANNABLE, unread) for name in copies.keys() - read]


def _finding(result: Any, source: Source) -> Finding:
    rule, start = result["check_id"].partition(".")[0], result["start"]
    message = result["extra"]["message"]
    return Finding(source, rule, message, start["line"], start["col"], seen_by="semgrep")
