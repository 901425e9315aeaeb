"""The Audit page: the result of verification, the report, the data map and the history."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from starlette.responses import Response

from skillc.checks.release.report import as_html, build
from skillc.compiler.diff.datamap import OperationMap, data_map
from skillc.console.rendering import link
from skillc.console.settings import Settings
from skillc.console.skills import live_versions
from skillc.console.visit import Page, Visit
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import dumps
from skillc.registry import history
from skillc.registry.connection import Registry, timestamp
from skillc.registry.location import opened
from skillc.registry.parsing import parse_time, parse_until
from skillc.registry.releases import versions
from skillc.registry.releases.bundle import BadBundle
from skillc.registry.releases.status import status
from skillc.registry.verify import Verification, verify

_PAGE_ROWS = 30
_QUICK_SECONDS = 0.3


@dataclass(frozen=True)
class FinishedVerification:
    started_at: str
    result: Verification | None
    error: str = ""


class Verifier:
    """Verifies in the background, one run at a time, since that reads the whole log."""

    def __init__(self) -> None:
        self.latest: FinishedVerification | None = None
        self._thread = threading.Thread()
        self._lock = threading.Lock()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def start(self, settings: Settings) -> None:
        """Waits briefly for the result, so that a small log needs no second page load."""
        with self._lock:
            if not self.is_running:
                self._thread = threading.Thread(target=self._run, args=[settings], daemon=True)
                self._thread.start()
        self._thread.join(_QUICK_SECONDS)

    def _run(self, settings: Settings) -> None:
        self.latest = None
        started, options = timestamp(datetime.now(UTC)), settings.options
        try:
            with opened(settings.database_url, create=False) as db:
                result = verify(db, options.signers, options.checkpoint, options.accepted_unsigned)
            self.latest = FinishedVerification(started, result)
        except SkillcError as error:
            self.latest = FinishedVerification(started, None, str(error))


@dataclass(frozen=True)
class SkillMap:
    skill_id: str
    version: int
    operations: list[OperationMap]
    error: str = ""


def _data_maps(db: Registry, skill_ids: list[str]) -> Iterator[SkillMap]:
    for skill in status(db, skill_ids):
        skill_id = skill.skill_id
        for version in live_versions(skill):
            try:
                contract = versions.require(db, skill_id, version).contract
                yield SkillMap(skill_id, version, data_map(contract))
            except BadBundle as error:
                yield SkillMap(skill_id, version, [], str(error))


class AuditPages:
    def __init__(self) -> None:
        self._verifier = Verifier()
        self._reporting = threading.Lock()
        """Reports are made one at a time, since each reads the whole log."""
        form = Page("GET", "/audit", self._show)
        self.pages = [
            form,
            Page("POST", "/audit/verify", self._verify, form=form),
            Page("GET", "/audit/report", self._report, form=form),
        ]

    def _show(self, visit: Visit) -> Response:
        skill_id, before = visit.text("skill"), visit.number("before")
        with visit.registry() as db:
            maps = list(_data_maps(db, [skill_id] if skill_id else []))
            events = [
                event | {"author": history.author(event)}
                for event in reversed(history.events(db))
                if event["event"] != "sealed"
                and skill_id in ("", event["skill_id"])
                and (not before or event["id"] < before)
            ]
        shown = events[:_PAGE_ROWS]
        return visit.render(
            "audit",
            is_verifying=self._verifier.is_running,
            verification=self._verifier.latest,
            skill_id=skill_id,
            maps=maps,
            events=shown,
            newest=before and link("audit", skill=skill_id),
            older=events[_PAGE_ROWS:] and link("audit", skill=skill_id, before=shown[-1]["id"]),
        )

    def _verify(self, visit: Visit) -> Response:
        self._verifier.start(visit.settings)
        return visit.redirect("/audit")

    def _report(self, visit: Visit) -> Response:
        since = parse_time("Since", text) if (text := visit.text("since")) else None
        until = parse_until("Until", text) if (text := visit.text("until")) else None
        options, policy = visit.settings.options, visit.settings.policy()
        with self._reporting, visit.registry() as db:
            verification = verify(
                db, options.signers, options.checkpoint, options.accepted_unsigned
            )
            found = build(db, verification, since=since, until=until, policy=policy)
        if visit.text("format") == "json":
            text, media_type, suffix = dumps(found, indent=2), "application/json", "json"
        else:
            text, media_type, suffix = as_html(found), "text/html", "html"
        headers = {"Content-Disposition": f'attachment; filename="skillc-report.{suffix}"'}
        return Response(text.encode(errors="backslashreplace"), 200, headers, media_type)
