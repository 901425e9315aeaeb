"""The Calls pages: a search of the log, and one call."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from starlette.responses import Response

from skillc.console.rendering import link
from skillc.console.visit import Page, PageError, Visit, form_pages
from skillc.core.errors import SkillcError
from skillc.registry import calls, subjects, versions
from skillc.registry.parsing import parse_statuses, parse_time, parse_trace_id
from skillc.runtime.audit.subjects import Pseudonyms
from skillc.runtime.db.connection import Row

_PAGE_ROWS = 50
_FIELDS = (
    *("skill", "version", "operation", "user", "status"),
    *("since", "until", "trace", "staging", "pseudonym"),
)


def _submit(visit: Visit) -> Response:
    """The form is posted, so that a person's name or address never becomes part of a URL."""
    fields = {name: visit.text(name) for name in _FIELDS}
    gaps = []
    if subject := visit.text("subject"):
        if (key := _subject_key(visit)) is None:
            raise SkillcError("A search by subject needs the gateways' `SKILLC_SUBJECT_KEY`.")
        fields["pseudonym"] = key.of(subject)
        with visit.registry() as db:
            gaps = subjects.search_gaps(db, key)
    notice = f"This search can miss calls: {'. Also, '.join(gaps)}." if gaps else ""
    return visit.redirect(link("calls", **fields), notice)


def _subject_key(visit: Visit) -> Pseudonyms | None:
    return visit.settings.pseudonyms or subjects.stored_key(visit.settings.database_url)


def _search(visit: Visit) -> Response:
    fields = {name: visit.text(name) for name in _FIELDS}
    criteria, error = None, ""
    try:
        criteria = _filter(fields, visit.number("version"))
    except SkillcError as mistake:
        error = str(mistake)
    with visit.registry() as db:
        skill_ids = versions.skill_ids(db)
        before = visit.text("before") or None
        records = calls.newest(db, criteria, _PAGE_ROWS + 1, before) if criteria else []
    shown = records[:_PAGE_ROWS]
    return visit.render(
        "calls",
        400 if error else 200,
        fields=fields,
        error=error,
        skill_ids=sorted({*skill_ids, fields["skill"]} - {""}),
        has_subjects=_subject_key(visit) is not None,
        is_filtered=any(fields.values()),
        records=shown,
        newest=before and link("calls", **fields),
        older=records[_PAGE_ROWS:] and link("calls", **fields, before=shown[-1]["call_id"]),
    )


def _filter(fields: Mapping[str, str], version: int | None) -> calls.Filter:
    given = {name: value for name, value in fields.items() if value}
    return calls.Filter(
        skill_id=given.get("skill"),
        version=version,
        operation=given.get("operation"),
        user_id=given.get("user"),
        trace_id=parse_trace_id("Trace", given["trace"]) if "trace" in given else None,
        subject=given.get("pseudonym"),
        statuses=parse_statuses("Status", given.get("status")),
        unfinished=given.get("status") == "unfinished",
        staging="staging" in given,
        since=parse_time("Since", given["since"]) if "since" in given else None,
        until=parse_time("Until", given["until"]) if "until" in given else None,
    )


@dataclass(frozen=True)
class Step:
    """An action on the timeline. `start` and `width` are percentages."""

    action: Row
    tone: str
    start: float
    width: float


def _timeline(record: Row) -> Iterator[Step]:
    """An action from before skillc recorded starts is drawn where the one before it ended."""
    actions, spans, end = record["actions"] or [], [], 0.0
    for action in actions:
        start = end if action.get("start_ms") is None else float(action["start_ms"])
        end = start + float(action.get("duration_ms") or 0)
        spans.append((start, end))
    whole = max([record["duration_ms"] or 0, *(end for _, end in spans)]) or 1
    for action, (start, end) in zip(actions, spans, strict=True):
        tone = "bad" if action["outcome"] != "ok" else "write" if action["writes"] else "calls"
        width = max(100 * (end - start) / whole, 0.5)
        yield Step(action, tone, round(min(100 * start / whole, 100 - width), 2), round(width, 2))


def _one_call(visit: Visit) -> Response:
    with visit.registry() as db:
        found = calls.newest(db, calls.Filter(call_id=visit.text("call")), 1)
    if not found:
        raise PageError(404, "No such call", "The log has no call with this id. It may be pruned.")
    return visit.render("call", call=found[0], steps=list(_timeline(found[0])))


PAGES = [*form_pages("/calls", _search, _submit), Page("GET", "/calls/{call}", _one_call)]
