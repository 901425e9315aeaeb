"""The Review pages: what waits, and how one version differs from the one in service."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from starlette.responses import Response

from skillc.checks.release.review import (
    Review,
    baseline_text,
    library_changes,
    review,
    strictness_text,
)
from skillc.compiler.diff import Change, Impact
from skillc.compiler.diff.change import shown
from skillc.console.skills import VersionView, queues, skill_views
from skillc.console.visit import Page, Visit
from skillc.core.contract.effects import Effect, effects_of
from skillc.core.diagnostics import counted
from skillc.registry import history, shadows
from skillc.registry.connection import Registry
from skillc.registry.releases import approvals
from skillc.registry.releases.bundle import Bundle
from skillc.registry.shadow_results import what_differs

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
    """The people who signed the release, or whom the history names as its authors."""
    key = bundle.skill_id, bundle.version
    signed = (found.statement for found in approvals.signatures(db, *key, bundle.digest))
    names = [statement.person for statement in signed if statement.action == "release"]
    events = history.events(db, "released")
    names += [history.author(row) for row in events if (row["skill_id"], row["version"]) == key]
    return list(dict.fromkeys(names))


def is_among(name: str, names: Sequence[str]) -> bool:
    return name.casefold() in map(str.casefold, names)


def _verdicts(found: Review) -> dict[str, tuple[str, str]]:
    """The tone and the text of each section's badge."""
    staged = sum(found.statuses.values())
    staging = ("good", counted(staged, "call")) if staged else ("plain", "no calls")
    return {
        **(_change_verdicts(found) if found.baseline else _whole_verdicts(found)),
        "code": ("info", counted(len(found.code), "file")),
        "checks": _check_verdict(found),
        "staging": ("bad", "failed") if found.staging_failure else staging,
        "shadow": _shadow_verdict(found),
    }


def _change_verdicts(found: Review) -> dict[str, tuple[str, str]]:
    breaking = sum(change.breaks for change in found.contract)
    effects, added = len(found.effects), len(found.waivers["added"])
    safe = f"{len(found.contract)} safe" if found.contract else "unchanged"
    return {
        "contract": ("bad", f"{breaking} breaking") if breaking else ("good", safe),
        "effects": ("warn", f"{effects} to review") if effects else ("good", "unchanged"),
        "waivers": ("warn", f"{added} added") if added else ("good", "none added"),
    }


def _whole_verdicts(found: Review) -> dict[str, tuple[str, str]]:
    """For a version that is not compared with another."""
    effects = len(_declared_effects(found) or found.effects)
    waivers = len(found.waivers["added"])
    return {
        "contract": ("info", counted(len(found.bundle.contract.operations), "operation")),
        "effects": ("info", f"{effects} listed") if effects else ("plain", "none"),
        "waivers": ("warn", counted(waivers, "waiver")) if waivers else ("good", "none"),
    }


def _declared_effects(found: Review) -> list[Effect]:
    """What the version in service may do. Its changes would describe all of that as new."""
    contract = found.bundle.contract
    if found.in_service != contract.version:
        return []
    used = (effects_of(contract, operation) for operation in contract.operations.values())
    return list({effect.key: effect for effects in used for effect in effects}.values())


def _with_handler_names(found: Review) -> Review:
    """Names operations in changes as the log and the other pages do, not by `operationId`."""
    contracts = (bundle.contract for bundle in (found.baseline, found.bundle) if bundle)
    names = {op.operation_id: op.name for one in contracts for op in one.operations.values()}

    def renamed(place: str) -> str:
        first, space, rest = place.partition(" ")
        return names.get(first, first) + space + rest

    def changes(given: list[Change]) -> list[Change]:
        return [replace(c, place=renamed(c.place), also=tuple(map(renamed, c.also))) for c in given]

    return replace(found, contract=changes(found.contract), effects=changes(found.effects))


def _check_verdict(found: Review) -> tuple[str, str]:
    if found.check is None:
        return "warn", "no report"
    if found.check.report is None:
        return "bad", "report changed"
    # A release stores only a report in which no stage failed.
    stages = found.check.report.incomplete_stages
    return ("warn", f"{', '.join(stages)} incomplete") if stages else ("good", "passed")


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
        found = _with_handler_names(review(db, skill_id, version))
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
        can_reject=not (state.rejected or state.active or view.is_served),
        can_roll_back=found.active == version and skill.status.rollback_target is not None,
        baseline=baseline_text(found),
        verdicts=_verdicts(found),
        declared=_declared_effects(found),
        tones=_TONES,
        shown=shown,
        what_differs=what_differs,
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
