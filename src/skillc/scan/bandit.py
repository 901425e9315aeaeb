"""bandit's findings."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skillc.diagnostics import Severity
from skillc.scan.credentials import is_assigned_credential
from skillc.scan.findings import SECRET, UNSCANNABLE, Finding
from skillc.scan.programs import json_report, need_module
from skillc.scan.settings import Settings
from skillc.scan.sources import Source, copy_out

RULE = re.compile(r"bandit-B\d{3}")

_ASSERT = "B101"
# Where bandit and our own rules see the same fault, they share an id and so a waiver.
_SHARED_RULES = {
    **dict.fromkeys(("B105", "B106", "B107"), SECRET),
    **dict.fromkeys(("B102", "B307"), "dynamic-code"),
    **dict.fromkeys(("B404", "B602", "B603", "B605", "B606", "B607"), "subprocess"),
    **dict.fromkeys(("B113", "B310"), "direct-network"),
    "B608": "sql-from-strings",
}
# bandit's own words for these quote the code.
_UNQUOTED = {
    **dict.fromkeys(("B105", "B106", "B107"), "a password or token is written in the code"),
    "B103": "a file is given permissive access rights",
    "B202": "a tar archive is extracted without checking its members",
}
_SQL_NOT_PROSE = re.compile(
    r"\b(SELECT|INSERT|UPDATE|DELETE)\b"
    r"|(?i:select\s+[^\s,]+(\s*,\s*[^\s,]+)*\s+from\s|insert\s+into\s|\sset\s+\S+\s*="
    r"|\swhere\s+[^\s=<>]+\s*([=<>!]|(not\s+)?(like|in|between)\s|is\s+(not\s+)?null))"
)


def run(sources: Sequence[Source], folder: Path, settings: Settings) -> Iterator[Finding]:
    need_module("bandit")
    copies = copy_out((source for source in sources if source.is_code), folder)
    if not copies:
        return
    options = ["--quiet", "--format=json", "--ignore-nosec", f"--skip={_ASSERT}", "--recursive"]
    command = [sys.executable, "-P", "-m", "bandit", *options, "."]
    _, report = json_report(command, folder, settings, exit_codes=(0, 1))
    read = {Path(name).name for name in report["metrics"]}
    read -= {Path(error["filename"]).name for error in report["errors"]}
    for name in copies.keys() - read:
        yield Finding(copies[name], UNSCANNABLE, "bandit could not read this file")
    for result in report["results"]:
        yield from _findings(result, copies[Path(result["filename"]).name])


def _findings(result: Any, source: Source) -> Iterator[Finding]:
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
    words = _UNQUOTED.get(test) or " ".join(result["issue_text"].split()).removesuffix(".")
    place = result["line_number"], result["col_offset"] + 1
    yield Finding(source, rule, words, *place, severity, f"bandit {test}", secret)
