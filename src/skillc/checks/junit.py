"""Writes results as JUnit XML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from skillc.core.diagnostics import printable, printable_lines

_COUNTED = {"failure": "failures", "error": "errors", "skipped": "skipped"}


@dataclass(frozen=True)
class Case:
    name: str
    outcome: Literal["passed", "failure", "error", "skipped"] = "passed"
    """`error` means that the case could not run."""
    message: str = ""
    detail: str = ""
    seconds: float = 0.0


def as_junit(suites: Mapping[str, Sequence[Case]]) -> str:
    everything = [case for cases in suites.values() for case in cases]
    root = Element("testsuites", _totals("skillc", everything))
    for name, cases in suites.items():
        suite = SubElement(root, "testsuite", _totals(name, cases))
        for case in cases:
            names = {"classname": printable(name), "name": printable(case.name)}
            element = SubElement(suite, "testcase", names, time=f"{case.seconds:.3f}")
            # XML cannot hold most control characters, even escaped.
            detail = printable_lines(case.detail)
            if case.outcome != "passed":
                SubElement(element, case.outcome, message=printable(case.message)).text = detail
            elif detail:
                SubElement(element, "system-out").text = detail
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _totals(name: str, cases: Sequence[Case]) -> dict[str, str]:
    outcomes: list[str] = [case.outcome for case in cases]
    return {
        "name": printable(name),
        "tests": str(len(cases)),
        **{total: str(outcomes.count(outcome)) for outcome, total in _COUNTED.items()},
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
