"""Reports as text, JSON and JUnit cases."""

from collections.abc import Sequence
from dataclasses import asdict
from textwrap import indent

from skillc import diagnostics
from skillc.diagnostics import counted, printable
from skillc.fuzz.results import Failure, OperationReport, SkillReport
from skillc.jsonvalue import Json
from skillc.junit import Case

_MAX_REQUEST_LENGTH = 4000


def as_text(report: SkillReport) -> str:
    if report.findings:
        return f"{diagnostics.as_text(report.findings)}\n{report.skill}: not fuzzed"
    if report.error:
        return _safe(f"{report.skill}: not fuzzed: {report.error}")
    parts = [
        _described(report, operation, failure) + "\n" for operation, failure in report.failures
    ]
    called = [each for each in report.operations if each.calls]
    reached = sum(each.reached for each in called)
    verdict = counted(len(parts), "failure") if parts else "passed"
    parts.append(
        f"{report.skill}: {verdict}; {counted(len(called), 'operation')}, "
        f"{counted(report.calls, 'call')}, {reached} reached a handler"
    )
    return _safe("\n".join(parts + [f"  note: {note}." for note in report.notes]))


def as_json(reports: Sequence[SkillReport], seed: int) -> Json:
    return {
        "seed": seed,
        "passed": not any(each.error or each.failures for each in reports),
        "skills": [
            asdict(each) | {"calls": each.calls, "findings": diagnostics.as_records(each.findings)}
            for each in reports
        ],
    }


def as_cases(report: SkillReport) -> list[Case]:
    if report.error:
        return [Case("fuzz", "error", report.error)]
    return [_as_case(report, each) for each in report.operations]


def _as_case(report: SkillReport, operation: OperationReport) -> Case:
    if operation.failures:
        detail = "\n\n".join(_described(report, operation, each) for each in operation.failures)
        message = "; ".join(each.message for each in operation.failures)
        return Case(operation.label, "failure", message, detail, operation.seconds)
    if operation.skipped:
        return Case(operation.label, "skipped", operation.skipped)
    return Case(operation.label, seconds=operation.seconds)


def _described(report: SkillReport, operation: OperationReport, failure: Failure) -> str:
    request = failure.request
    if len(request) > _MAX_REQUEST_LENGTH:
        request = f"{request[:_MAX_REQUEST_LENGTH]} ... (whole with --format json)"
    labelled = {"request": request, "answer": failure.response, "reproduce": report.reproduce}
    lines = [f"{label + ':':11}{printable(text)}" for label, text in labelled.items() if text]
    times = f", {failure.count} times" if failure.count > 1 else ""
    title = f"FAILED {report.skill} {operation.label}: {failure.message} [{failure.check}{times}]"
    return title + "\n" + indent("\n".join(filter(None, [failure.detail, *lines])), "  ")


def _safe(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
