"""The Review pages: what waits, and how one version differs from the one in service."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from starlette.responses import Response

from skillc.checks.release.review import (
    Review,
    baseline_text,
    library_changes,
    review,
    strictness_text,
)
from skillc.compiler.diff import Impact
from skillc.compiler.diff.change import shown
from skillc.console.skills import VersionView, queues, skill_views
from skillc.console.visit import Page, Visit
from skillc.core.diagnostics import counted
from skillc.registry import approvals, history, shadows
from skillc.registry.bundle import Bundle
from skillc.registry.connection import Registry

_HUNK = re.compile(r"@@ -([0-9]+)\S* \+([0-9]+)")
_TONES = {
    Impact.BREAKING: "bad",
    Impact.POSSIBLY_BREAKING: "warn",
    Impact.REVIEW: "warn",
    Impact.SAFE: "good",
}


class DiffLine(NamedTuple):
    tone: str
    old: int | None
    new: int | None
    text: str


def diff_lines(diff: Sequence[str]) -> Iterator[DiffLine]:
    old = new = 0
    for line in diff:
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            yield DiffLine("info", None, None, line)
            continue
        is_old, is_new = not line.startswith("+"), not line.startswith("-")
        tone = "" if is_old and is_new else "good" if is_new else "bad"
        yield DiffLine(tone, old if is_old else None, new if is_new else None, line)
        old, new = old + is_old, new + is_new


def releasers(db: Registry, bundle: Bundle) -> list[str]:
    """Whoever signed the release, and whoever the history names for it."""
    key = bundle.skill_id, bundle.version
    signed = (found.statement for found in approvals.signatures(db, *key, bundle.digest))
    names = [statement.person for statement in signed if statement.action == "release"]
    events = history.events(db, "released")
    names += [history.author(row) for row in events if (row["skill_id"], row["version"]) == key]
    return list(dict.fromkeys(names))


def is_among(name: str, names: Sequence[str]) -> bool:
    return name.casefold() in map(str.casefold, names)


def _verdicts(found: Review) -> dict[str, tuple[str, str]]:
    """Each section's tone, and what it amounts to in a few words."""
    breaking = sum(change.breaks for change in found.contract)
    if found.baseline is None:
        contract = "info", "new"
    elif breaking:
        contract = "bad", f"{breaking} breaking"
    else:
        contract = "good", f"{len(found.contract)} safe" if found.contract else "unchanged"
    effects, added = len(found.effects), len(found.waivers["added"])
    staged = sum(found.statuses.values())
    staging = ("good", counted(staged, "call")) if staged else ("plain", "no calls")
    return {
        "contract": contract,
        "effects": ("warn", f"{effects} to review") if effects else ("good", "unchanged"),
        "code": ("info", counted(len(found.code), "file")),
        "checks": _check_verdict(found),
        "waivers": ("warn", f"{added} added") if added else ("good", "none added"),
        "staging": ("bad", "failed") if found.staging_failure else staging,
        "shadow": _shadow_verdict(found),
    }


def _check_verdict(found: Review) -> tuple[str, str]:
    if found.check is None:
        return "warn", "no report"
    # A release stores only a report that passed.
    return ("good", "passed") if found.check.report else ("bad", "report changed")


def _shadow_verdict(found: Review) -> tuple[str, str]:
    if not found.shadow_runs:
        return "plain", "not run"
    results = found.shadow_runs[0].results
    if results.errors:
        return "bad", "does not start"
    if results.differing:
        return "warn", f"{results.differing:,} of {results.compared:,} differ"
    return ("good", f"{results.compared:,} alike") if results.compared else ("plain", "no calls")


def _waiting(visit: Visit) -> Response:
    with visit.registry() as db:
        skills = skill_views(visit, db)
    if not skills:
        return visit.render("no_registry", section="review")
    versions = [version for skill in skills for version in skill.versions]
    return visit.render("waiting", queues=queues(skills), versions=versions)


def _one_version(visit: Visit) -> Response:
    skill_id, version = visit.text("skill"), visit.number("version") or 0
    with visit.registry() as db:
        found = review(db, skill_id, version)
        [skill] = skill_views(visit, db, skill_id)
        released_by, shadow = releasers(db, found.bundle), shadows.current(db, skill_id)
    view = VersionView(skill.status, state := skill.status.version(version))
    is_releaser = is_among(visit.actor, released_by)
    can_sign = visit.actor in state.unsigned and visit.signing_key is not None
    return visit.render(
        "review",
        review=found,
        skill=skill.status,
        state=state,
        view=view,
        is_in_service=found.in_service == version,
        can_reject=not (state.rejected or state.active or view.is_served),
        can_roll_back=found.active == version and skill.status.rollback_target is not None,
        baseline=baseline_text(found),
        verdicts=_verdicts(found),
        tones=_TONES,
        shown=shown,
        diff_lines=diff_lines,
        libraries=list(library_changes(found)),
        strictness=strictness_text(found),
        released_by=released_by,
        is_release_signed=any(one.statement.action == "release" for one in found.signatures),
        is_releaser=is_releaser,
        may_approve=not (is_releaser or state.rejected)
        and (can_sign or visit.actor not in state.approved_by),
        is_shadowed=shadow is not None and shadow.version == version,
    )


PAGES = [Page("GET", "/review", _waiting), Page("GET", "/review/{skill}/{version}", _one_version)]
