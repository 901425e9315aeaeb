"""`skillc report`: the facts that the registry holds about a period."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from decimal import Decimal
from itertools import groupby
from operator import itemgetter

import jinja2
import msgspec

from skillc.checks.release.review import waivers_in
from skillc.compiler.diff.datamap import data_map
from skillc.core import builtin as resources
from skillc.core.diagnostics import printable_lines
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.registry import history, keys
from skillc.registry.connection import Registry, timestamp
from skillc.registry.log import calls, usage
from skillc.registry.releases import approvals, checks, status, versions
from skillc.registry.releases.approvals import Policy
from skillc.registry.releases.bundle import BadBundle
from skillc.registry.verify import Verification
from skillc.runtime.db.connection import Row

MAX_CALLERS = 1000


def build(
    db: Registry,
    verification: Verification,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    policy: Policy | None = None,
) -> dict[str, Json]:
    """The report as JSON. It has each version that was active, called or changed in the period."""
    now = db.now()
    if since and since >= (until or now):
        raise SkillcError("--since must lie before --until, which is now by default")
    start, end = timestamp(since) if since else "", timestamp(until) if until else "9"
    period = calls.Filter(since=since, until=until)
    with db.snapshot():
        events, counts = history.events(db), usage.by_operation(db, period)
        changes = [event for event in events if start <= event["time"] < end]
        used = {(row["skill"], row["version"]) for row in counts}
        used |= {(event["skill_id"], event["version"]) for event in changes}
        by_version: dict[tuple[str, int], list[Row]] = {}
        for event in events:
            by_version.setdefault((event["skill_id"], event["version"]), []).append(event)
        listed = []
        for skill in status.status(db, (), policy):
            skill_id = skill.skill_id
            for version in skill.versions:
                own = by_version.get((skill_id, version.version), [])
                live = [
                    span
                    for span in _live(own)
                    if span["from"] < end and (span["until"] or "9") > start
                ]
                if live or (skill_id, version.version) in used:
                    listed.append(_version(db, skill_id, version, own, policy) | {"live": live})
        callers = usage.by_caller(db, period, MAX_CALLERS)
        total, anonymous = usage.added_up(counts), usage.without_caller(db, period)
        report = {
            "registry": db.address,
            "generated_at": timestamp(now),
            "since": start or None,
            "until": timestamp(until or now),
            "verification": verification.as_json(),
            "checked_approvers": policy is not None,
            "versions": listed,
            "calls": counts,
            "calls_by_skill": [
                {"skill": name, "staging": staging, **usage.added_up(list(rows))}
                for (name, staging), rows in groupby(counts, itemgetter("skill", "staging"))
            ],
            "total": total,
            "keys": list(_keys(db, events, start, end)),
            "caller_count": callers[0]["callers"] if callers else 0,
            "callers": [{k: v for k, v in row.items() if k != "callers"} for row in callers],
            "calls_without_caller": anonymous,
            "calls_of_other_callers": total["calls"] - anonymous - sum(c["calls"] for c in callers),
            "history": [event | {"by": history.author(event)} for event in changes],
        }
    # A damaged row of SQLite can hold bytes, which JSON cannot.
    return dict(msgspec.to_builtins(report, builtin_types=[Decimal]))


def as_html(report: dict[str, Json]) -> str:
    """One page that loads nothing else and has no script."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resources.TEMPLATES / "report"),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: "\N{EN DASH}" if value is None else value,
    )
    environment.filters |= {"number": "{:,}".format, "time": _to_seconds}
    return printable_lines(environment.get_template("report.html.jinja").render(report=report))


def _to_seconds(time: str | None) -> str | None:
    return time and re.sub(r"^(.{10})T(.{8})\S*$", r"\1 \2", str(time))


def _live(events: list[Row]) -> list[Row]:
    spans: list[Row] = []
    for event in events:
        if event["event"] == "activated" or (event["event"], event["note"]) == (
            "adopted",
            "active",
        ):
            spans.append(
                {
                    "from": event["time"],
                    "until": None,
                    "by": history.author(event),
                    "note": event["note"],
                }
            )
        elif event["event"] == "deactivated" and spans:
            spans[-1]["until"] = event["time"]
    return spans


def _version(
    db: Registry,
    skill_id: str,
    version: status.VersionStatus,
    events: list[Row],
    policy: Policy | None,
) -> dict[str, Json]:
    signatures = approvals.signatures(db, skill_id, version.version, version.digest)
    check = checks.load(db, skill_id, version.version, signatures)
    released = (event for event in events if event["event"] == "released")
    try:
        bundle, error = versions.require(db, skill_id, version.version), None
    except BadBundle as refusal:
        bundle, error = None, str(refusal)
    return {
        "skill": skill_id,
        "version": version.version,
        "digest": version.digest,
        "code_hash": version.code_hash,
        "error": error,
        "released": next(({"by": history.author(e), "time": e["time"]} for e in released), None),
        "approvals": list(_approvals(events, version)),
        "signatures": [
            signature.as_json() | {"listed_as": policy.names(signature) if policy else None}
            for signature in signatures
        ],
        "not_served": version.not_served,
        "rejected": version.rejected and asdict(version.rejected),
        "rolled_back": version.rolled_back and asdict(version.rolled_back),
        "start_error": version.start_error,
        "check": check and asdict(check),
        "waivers": sorted(waivers_in(bundle).elements()) if bundle else [],
        "operations": list(map(asdict, data_map(bundle.contract))) if bundle else [],
    }


def _approvals(events: list[Row], version: status.VersionStatus) -> Iterator[Row]:
    for index, event in enumerate(events):
        if event["event"] == "approved":
            person = event["actor"]
            later = (e for e in events[index:] if (e["event"], e["actor"]) == ("withdrawn", person))
            withdrawn = next((one["time"] for one in later), None)
            is_signed = person in version.approved_by and person not in version.unsigned
            yield {
                "by": person,
                "time": event["time"],
                "note": event["note"],
                "signed": is_signed and not withdrawn,
                "withdrawn_at": withdrawn,
            }


def _keys(db: Registry, events: list[Row], start: str, end: str) -> Iterator[Row]:
    """The API keys that were valid at some time in the period, also those deleted since."""
    deleted = [
        event["detail"] | {"revoked_at": event["detail"].get("revoked_at") or event["time"]}
        for event in events
        if event["event"] == "key_deleted"
    ]
    for key in (*map(asdict, keys.list_all(db)), *deleted):
        ends = min(str(key.get(name) or "9") for name in ("expires_at", "revoked_at"))
        if str(key.get("created_at") or "") < end and ends > start:
            names = ("key_id", "user_id", "created_at", "expires_at", "revoked_at", "claims")
            yield {name: key.get(name) for name in names} | {
                "scopes": list(key.get("scopes") or ())
            }
