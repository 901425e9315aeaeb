"""The Calls pages: a search of the log, and one call."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from starlette.responses import Response

from skillc.console.rendering import link, status_tone
from skillc.console.visit import Page, PageError, Visit, form_pages
from skillc.core.errors import SkillcError
from skillc.registry.log import calls, subjects
from skillc.registry.parsing import parse_statuses, parse_time, parse_trace_id, parse_until
from skillc.registry.releases import versions
from skillc.runtime.audit.subjects import Pseudonyms
from skillc.runtime.db.connection import Row

_PAGE_ROWS = 50
_PROBLEMS_SHOWN = 5
_INPUTS = {
    "version": ("Version", ""),
    "operation": ("Operation", ""),
    "user": ("User", ""),
    "status": ("Status", "422 or 5xx"),
    "since": ("Since", "15m or 7d"),
    "until": ("Until", "2026-01-31"),
    "call": ("Call id", ""),
    "trace": ("Trace id", ""),
}
"""The label and an example for each text input."""
_CHECKBOXES = {
    "failures": "Only failures",
    "live": "Only live calls",
    "staging": "Only staging calls",
}
_OUTCOMES = {"ok": "", "started": "has no recorded end"}
_FIELDS = ("skill", *_INPUTS, *_CHECKBOXES, "pseudonym")


class ActiveFilter(NamedTuple):
    text: str
    without: str
    """The address of the same search without this filter."""


def _submit(visit: Visit) -> Response:
    """The form is posted, so that a person's name or address never becomes part of a URL."""
    fields = {name: visit.text(name) for name in _FIELDS}
    _filter(fields, visit.number("version"))  # A mistake shows the form again, with the subject.
    if subject := visit.text("subject"):
        fields["pseudonym"] = _required_key(visit).of(subject)
    return visit.redirect(link("calls", **fields))


def _subject_key(visit: Visit) -> Pseudonyms | None:
    return visit.settings.pseudonyms or subjects.stored_key(visit.settings.database_url)


def _required_key(visit: Visit) -> Pseudonyms:
    if (key := _subject_key(visit)) is None:
        raise SkillcError("A search by subject needs the gateways' `SKILLC_SUBJECT_KEY`.")
    return key


def _search(visit: Visit) -> Response:
    fields = {name: visit.text(name) for name in _FIELDS}
    criteria, error, before = None, visit.error, visit.text("before") or None
    records: list[Row] = []
    with visit.registry() as db:
        skill_ids = versions.skill_ids(db)
        try:
            gaps = subjects.search_gaps(db, _required_key(visit)) if fields["pseudonym"] else []
            criteria = None if error else _filter(fields, visit.number("version"))
        except SkillcError as mistake:
            gaps, error = [], str(mistake)
        if criteria:
            records = calls.newest(db, criteria, _PAGE_ROWS + 1, before)
        # Without a start, counting would read the whole log.
        counts = calls.count_by_status(db, criteria) if criteria and criteria.since else {}
    shown = records[:_PAGE_ROWS]
    return visit.render(
        "calls",
        400 if error else 200,
        fields=fields,
        inputs=_INPUTS,
        checkboxes=_CHECKBOXES,
        error=error,
        gaps=gaps,
        skill_ids=sorted({*skill_ids, fields["skill"]} - {""}),
        has_subjects=_subject_key(visit) is not None,
        filters=list(_active_filters(fields, before)),
        total=sum(counts.values()),
        records=shown,
        newest=before and link("calls", **fields),
        older=records[_PAGE_ROWS:] and link("calls", **fields, before=shown[-1]["call_id"]),
    )


def _filter(fields: Mapping[str, str], version: int | None) -> calls.Filter:
    given = {name: value for name, value in fields.items() if value}
    if {"live", "staging"} <= given.keys():
        raise SkillcError("A call is either live or on staging, so tick at most one of the two.")
    return calls.Filter(
        skill_id=given.get("skill"),
        version=version,
        operation=given.get("operation"),
        user_id=given.get("user"),
        call_id=given.get("call"),
        trace_id=parse_trace_id("Trace", given["trace"]) if "trace" in given else None,
        subject=given.get("pseudonym"),
        statuses=parse_statuses("Status", given.get("status")),
        unfinished=given.get("status") == "unfinished",
        failures="failures" in given,
        live="live" in given,
        staging="staging" in given,
        since=parse_time("Since", given["since"]) if "since" in given else None,
        until=parse_until("Until", given["until"]) if "until" in given else None,
    )


def _active_filters(fields: Mapping[str, str], before: str | None) -> Iterator[ActiveFilter]:
    texts = {name: f"{label}: {fields[name]}" for name, (label, _) in _INPUTS.items()}
    texts |= _CHECKBOXES | {"skill": f"Skill: {fields['skill']}", "pseudonym": "One subject"}
    for name in filter(fields.get, _FIELDS):
        yield ActiveFilter(texts[name], link("calls", **{**fields, name: None}))
    if before:
        yield ActiveFilter(f"Older than call {before}", link("calls", **fields))


@dataclass(frozen=True)
class Step:
    """An action on the timeline. `start` and `width` are percentages."""

    action: Row
    start: float
    width: float

    @property
    def status(self) -> int | None:
        """The HTTP status that an upstream or another skill answered with."""
        output = self.action.get("output")
        is_call = self.action["kind"] != "query" and isinstance(output, dict)
        status = output.get("status") if is_call and output else None
        return status if isinstance(status, int) else None

    @property
    def problem(self) -> str:
        """How it went wrong. An error that the upstream's spec declares has the outcome `ok`."""
        if self.status and self.status >= 400:
            phrase = next((one.phrase for one in HTTPStatus if one == self.status), "")
            return f"answered {self.status} {phrase}".rstrip()
        outcome: str = self.action["outcome"]
        return _OUTCOMES.get(outcome, outcome.replace("_", " "))

    @property
    def tone(self) -> str:
        if self.problem:
            return status_tone(self.status) if self.action["outcome"] == "ok" else "bad"
        return "write" if self.action["writes"] else "calls"


def _timeline(record: Row) -> Iterator[Step]:
    """An old action has no start time, and is drawn where the one before it ended."""
    actions, spans, end = record["actions"] or [], [], 0.0
    for action in actions:
        start = end if action.get("start_ms") is None else float(action["start_ms"])
        end = start + float(action.get("duration_ms") or 0)
        spans.append((start, end))
    whole = max([record["duration_ms"] or 0, *(end for _, end in spans)]) or 1
    for action, (start, end) in zip(actions, spans, strict=True):
        width = max(100 * (end - start) / whole, 0.5)
        yield Step(action, round(min(100 * start / whole, 100 - width), 2), round(width, 2))


def _one_call(visit: Visit) -> Response:
    with visit.registry() as db:
        found = calls.newest(db, calls.Filter(call_id=visit.text("call")), 1)
    if not found:
        raise PageError(404, "No such call", "The log has no call with this id. It may be pruned.")
    steps = list(_timeline(found[0]))
    failed = [step for step in steps if step.problem][:_PROBLEMS_SHOWN]
    return visit.render("call", call=found[0], steps=steps, failed_steps=failed)


PAGES = [*form_pages("/calls", _search, _submit), Page("GET", "/calls/{call}", _one_call)]
