"""Runs the scanners that are separate programs: bandit, semgrep and gitleaks."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from skillc.checks.scan.credentials import is_assigned_credential
from skillc.checks.scan.sources import (
    SECRET,
    UNSCANNABLE,
    ScanFinding,
    ScannedFile,
    ScannerError,
    copy_out,
)
from skillc.core.diagnostics import Severity
from skillc.core.project import TextSetting

_MAX_TIMEOUT = 24 * 60 * 60
_MAX_FILE_BYTES = 1024**3


@dataclass(frozen=True)
class ScanSettings:
    """The table `[tool.skillc.scan]`."""

    require: Annotated[list[str], Meta(description="a list of names")] = field(default_factory=list)
    semgrep: TextSetting = ""
    """A program's name, or its path from the project's root. So is `gitleaks`."""
    gitleaks: TextSetting = ""
    timeout: Annotated[
        int, Meta(ge=1, le=_MAX_TIMEOUT, description=f"between 1 and {_MAX_TIMEOUT} whole seconds")
    ] = 300
    max_file_bytes: Annotated[
        int, Meta(ge=1, le=_MAX_FILE_BYTES, description=f"between 1 and {_MAX_FILE_BYTES} bytes")
    ] = 20 * 1024 * 1024


@dataclass(frozen=True)
class ScanJob:
    """What one scanner is given."""

    sources: Sequence[ScannedFile]
    folder: Path
    """A temporary folder for the scanner's copies. It does not exist yet."""
    project_root: Path
    settings: ScanSettings


def find_program(name: str, chosen: str, root: Path) -> str:
    wanted = chosen or name
    if os.sep in wanted or "/" in wanted:
        wanted = str(root / os.path.expanduser(wanted))  # noqa: PTH111 (Path's can raise)
    if found := shutil.which(wanted):
        return str(Path(found).absolute())
    if chosen:
        raise ScannerError(f"{chosen!r}, set in [tool.skillc.scan], is not a program")
    raise ScannerError(
        f"it is not on PATH: install it in an environment of its own, "
        f"or give its path as {name} in [tool.skillc.scan]"
    )


def timeout_error(settings: ScanSettings) -> ScannerError:
    return ScannerError(f"it took longer than {settings.timeout} s (timeout in [tool.skillc.scan])")


def json_report(
    command: Sequence[str],
    job: ScanJob,
    *,
    exit_codes: Collection[int],
    variables: Mapping[str, str] | None = None,
) -> tuple[int, Any]:
    """Returns the exit code and the parsed output. Drops stderr, which may quote secrets."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SEMGREP_", "GITLEAKS_"))}
    try:
        process = subprocess.Popen(
            command,
            cwd=job.folder,
            env=inherited | dict(variables or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise ScannerError(f"it could not be started ({error.strerror})") from None
    with process:
        try:
            output, _ = process.communicate(timeout=job.settings.timeout)
        except subprocess.TimeoutExpired:
            if sys.platform == "win32":
                process.kill()
            else:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            raise timeout_error(job.settings) from None
    if process.returncode not in exit_codes:
        raise ScannerError(f"it crashed with exit code {process.returncode}")
    try:
        return process.returncode, json.loads(output)
    except ValueError:
        raise ScannerError(f"it ended with exit code {process.returncode} and no report") from None


BANDIT_RULE = re.compile(r"bandit-B\d{3}")

_BANDIT_ASSERT_TEST = "B101"
# Where bandit and our own rules find the same problem, they share an id and so a waiver.
_SHARED_RULES = {
    **dict.fromkeys(("B105", "B106", "B107"), SECRET),
    **dict.fromkeys(("B102", "B307"), "dynamic-code"),
    **dict.fromkeys(("B404", "B602", "B603", "B605", "B606", "B607"), "subprocess"),
    **dict.fromkeys(("B113", "B310"), "direct-network"),
    "B608": "sql-from-strings",
}
# bandit's own messages for these tests quote the code.
_BANDIT_MESSAGES = {
    **dict.fromkeys(("B105", "B106", "B107"), "a password or token is written in the code"),
    "B103": "a file is given permissive access rights",
    "B202": "a tar archive is extracted without checking its members",
}
_SQL_NOT_PROSE = re.compile(
    r"\b(SELECT|INSERT|UPDATE|DELETE)\b"
    r"|(?i:select\s+[^\s,]+(\s*,\s*[^\s,]+)*\s+from\s|insert\s+into\s|\sset\s+\S+\s*="
    r"|\swhere\s+[^\s=<>]+\s*([=<>!]|(not\s+)?(like|in|between)\s|is\s+(not\s+)?null))"
)


def run_bandit(job: ScanJob) -> Iterator[ScanFinding]:
    copies = copy_out((source for source in job.sources if source.is_code), job.folder)
    if not copies:
        return
    options = [
        "--quiet",
        "--format=json",
        "--ignore-nosec",
        f"--skip={_BANDIT_ASSERT_TEST}",
        "--recursive",
    ]
    command = [sys.executable, "-P", "-m", "bandit", *options, "."]
    _, report = json_report(command, job, exit_codes=(0, 1))
    read = {Path(name).name for name in report["metrics"]}
    read -= {Path(error["filename"]).name for error in report["errors"]}
    for name in copies.keys() - read:
        yield ScanFinding(copies[name], UNSCANNABLE, "bandit could not read this file")
    for result in report["results"]:
        yield from _bandit_findings(result, copies[Path(result["filename"]).name])


def _bandit_findings(result: Any, source: ScannedFile) -> Iterator[ScanFinding]:
    test, lines = result["test_id"], result["line_range"] or [result["line_number"]]
    rule = _SHARED_RULES.get(test, f"bandit-{test}")
    code = "\n".join(source.lines[max(min(lines) - 1, 0) : max(lines)])
    advisory = result["issue_severity"] == "LOW" and test not in _SHARED_RULES
    secret = ""
    if rule == SECRET:
        secret = result["issue_text"].partition("'")[2].removesuffix("'")
        if not is_assigned_credential(secret, code):
            return
    elif test == "B608" and result["issue_confidence"] == "LOW":
        advisory = not _SQL_NOT_PROSE.search(code)
    severity: Severity = "warning" if advisory else "error"
    message = _BANDIT_MESSAGES.get(test) or " ".join(result["issue_text"].split()).removesuffix(".")
    place = result["line_number"], result["col_offset"] + 1
    yield ScanFinding(source, rule, message, *place, severity, f"bandit {test}", secret)


_SEMGREP_OPTIONS = (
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
_CANARY = ScannedFile("planted.py", text="import socket as s  # nosemgrep\n", is_code=True)


def run_semgrep(job: ScanJob) -> Iterator[ScanFinding]:
    program = find_program("semgrep", job.settings.semgrep, job.project_root)
    code = [source for source in job.sources if source.is_code]
    if not code:
        return
    copies = copy_out([*code, _CANARY], job.folder)
    try:
        # This is the same engine without its Python front end, which takes ten times as long.
        found = _semgrep_scan([program, "scan", "--experimental"], copies, job)
    except ScannerError:
        found = _semgrep_scan([program, "scan"], copies, job)
    yield from (finding for finding in found if finding.source is not _CANARY)


def _semgrep_scan(
    command: list[str], copies: dict[str, ScannedFile], job: ScanJob
) -> list[ScanFinding]:
    private = {
        "SEMGREP_SETTINGS_FILE": str(job.folder / "settings.yml"),
        "SEMGREP_LOG_FILE": str(job.folder / "log"),
    }
    # Ignore lists do not apply to files that are named one by one.
    command = [*command, *_SEMGREP_OPTIONS, *copies]
    _, report = json_report(command, job, exit_codes=(0, 1), variables=private)
    found = [
        _semgrep_finding(result, copies[Path(result["path"]).name]) for result in report["results"]
    ]
    if not any(finding.source is _CANARY for finding in found):
        raise ScannerError("it missed the known finding in a test file, so it cannot be trusted")
    if any(error["level"] == "error" and "path" not in error for error in report["errors"]):
        raise ScannerError("it could not apply every rule; try a newer version")
    read = {Path(name).name for name in report["paths"]["scanned"]}
    read -= {Path(error["path"]).name for error in report["errors"] if "path" in error}
    unread = "semgrep could not parse all of this file, or ran out of time on it"
    return found + [ScanFinding(copies[name], UNSCANNABLE, unread) for name in copies.keys() - read]


def _semgrep_finding(result: Any, source: ScannedFile) -> ScanFinding:
    rule, start = result["check_id"].partition(".")[0], result["start"]
    message = result["extra"]["message"]
    return ScanFinding(source, rule, message, start["line"], start["col"], seen_by="semgrep")


# By default gitleaks exits 1 both for leaks and for its own errors.
_LEAKS_FOUND = 42


def run_gitleaks(job: ScanJob) -> Iterator[ScanFinding]:
    program = find_program("gitleaks", job.settings.gitleaks, job.project_root)
    copies = copy_out(job.sources, job.folder)
    config = job.folder.with_suffix(".toml")
    config.write_text("[extend]\nuseDefault = true\n", encoding="utf-8")
    command = [
        *(program, "dir", ".", "--config", str(config), "--exit-code", str(_LEAKS_FOUND)),
        *("--report-format", "json", "--report-path", "-"),
        *("--redact", "--no-banner", "--ignore-gitleaks-allow"),
    ]
    code, report = json_report(command, job, exit_codes=(0, _LEAKS_FOUND))
    if not isinstance(report, list) or (code == _LEAKS_FOUND and not report):
        raise ScannerError("its report does not list what it found")
    for leak in report:
        yield _gitleaks_finding(
            leak, copies.get(Path(leak["File"]).name) or ScannedFile(leak["File"])
        )


def _gitleaks_finding(leak: Any, source: ScannedFile) -> ScanFinding:
    text = "\n".join(source.lines[max(leak["StartLine"] - 1, 0) : leak["EndLine"]])
    # The report is redacted, so the value to mask elsewhere is read from the file.
    before = leak["Match"].partition("REDACTED")[0]
    words = re.findall(r"[\w+/.=-]+", text.partition(before)[2] if before else text)
    secret = max(words[:1] if before else words, key=len, default="")
    message = f"this looks like a secret: {leak['RuleID']}"
    place = leak["StartLine"], leak.get("StartColumn", 1)
    return ScanFinding(source, SECRET, message, *place, seen_by="gitleaks", secret=secret)
