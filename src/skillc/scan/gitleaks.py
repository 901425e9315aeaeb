"""gitleaks' findings."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skillc.scan.findings import SECRET, Finding, NotRun
from skillc.scan.programs import find_program, json_report
from skillc.scan.settings import Settings
from skillc.scan.sources import Source, copy_out

# By default gitleaks exits 1 both for leaks and for its own errors.
_LEAKS_FOUND = 42


def run(sources: Sequence[Source], folder: Path, settings: Settings) -> Iterator[Finding]:
    program = find_program("gitleaks", settings.gitleaks, settings)
    copies = copy_out(sources, folder)
    config = folder.with_suffix(".toml")
    config.write_text("[extend]\nuseDefault = true\n", encoding="utf-8")
    command = [
        *(program, "dir", ".", "--config", str(config), "--exit-code", str(_LEAKS_FOUND)),
        *("--report-format", "json", "--report-path", "-"),
        *("--redact", "--no-banner", "--ignore-gitleaks-allow"),
    ]
    code, report = json_report(command, folder, settings, exit_codes=(0, _LEAKS_FOUND))
    if not isinstance(report, list) or (code == _LEAKS_FOUND and not report):
        raise NotRun("its report does not list what it found")
    for leak in report:
        yield _finding(leak, copies.get(Path(leak["File"]).name) or Source(leak["File"]))


def _finding(leak: Any, source: Source) -> Finding:
    text = "\n".join(source.lines[max(leak["StartLine"] - 1, 0) : leak["EndLine"]])
    # The report is redacted, so the value to mask elsewhere is read from the file.
    before = leak["Match"].partition("REDACTED")[0]
    words = re.findall(r"[\w+/.=-]+", text.partition(before)[2] if before else text)
    secret = max(words[:1] if before else words, key=len, default="")
    message = f"this looks like a secret: {leak['RuleID']}"
    place = leak["StartLine"], leak.get("StartColumn", 1)
    return Finding(source, SECRET, message, *place, seen_by="gitleaks", secret=secret)
