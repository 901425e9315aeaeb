"""Looks for the message that a run expects."""

import asyncio
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from generated.email_test import models, operations
from skillc.runtime import UpstreamError

from .content import Content
from .expectations import subject_fits
from .links import check_link
from .mailbox import Mailbox

_LOOK_SECONDS = 15
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 1.0
_SHOWN_LINKS = 10
_FRACTION = re.compile(r"[0-9][.,][0-9]")


@dataclass(frozen=True)
class Checks:
    """Of one message, or all false where there is none."""

    message: models.MailpitSummary | None = None
    received_at: datetime | None = None
    in_time: bool = False
    subject: bool = False
    correlation: bool = False
    link: bool = False
    links: list[models.Link] = field(default_factory=list)

    @property
    def passed(self) -> tuple[bool, ...]:
        return self.in_time, self.subject, self.correlation, self.link


@dataclass(frozen=True)
class Look:
    began_at: datetime
    reason: models.Reason
    """None if the message was found."""
    messages_seen: int = 0
    closest: Checks = field(default_factory=Checks)


def cut(moment: datetime) -> datetime:
    """Cut to the millisecond as Mailpit's times are, or the quickest mail would count as old."""
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def matching_urls(run: models.FindRunRow, content: Content) -> list[str]:
    """In the message's order, but a link to the home page, such as a logo's, comes last."""
    urls = [url for url in content.urls if _fits(check_link(url, run.contract, run.fingerprints))]
    return sorted(urls, key=lambda url: not url.partition("://")[2].partition("/")[2])


class Watch:
    """Reads each message of a run at most once."""

    def __init__(self, ctx: operations.Context, run: models.FindRunRow) -> None:
        self._ctx, self._run = ctx, run
        self._checked: dict[str, Checks] = {}

    async def wait(self, seconds: float) -> Look:
        """The look that found the message, or the last one."""
        deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
        expires_at = self._run.contract.expires_at
        look = await self._look(cut(self._ctx.now))
        while True:
            left = deadline - time.monotonic()
            if look.reason is None or look.began_at >= expires_at or left <= 0:
                return look
            until_expiry = (expires_at - datetime.now(UTC)).total_seconds()
            await asyncio.sleep(min(pause, left, max(until_expiry, 0)))
            pause = min(pause * 2, _LONGEST_PAUSE)
            look = await self._look(cut(datetime.now(UTC)))

    async def _look(self, began_at: datetime) -> Look:
        mailbox = Mailbox(self._ctx, self._run.contract.recipient, _LOOK_SECONDS)
        try:
            messages = await mailbox.messages()
        except UpstreamError:
            return Look(began_at, "provider_timeout")
        seen: list[Checks] = []
        has_failed = False
        # Reading costs a request, so of those that the listing rules out, only the best is read.
        for message in sorted(messages, key=self._listed_checks, reverse=True):
            if seen and not all(self._listed_checks(message)):
                break
            try:
                checks = await self._check(mailbox, message)
            except UpstreamError:
                has_failed = True
                continue
            if checks and all(checks.passed):
                return Look(began_at, None, len(messages), checks)
            seen += [checks] if checks else []
        if has_failed:
            return Look(began_at, "provider_timeout", len(messages))
        if not seen:
            return Look(began_at, "pending_delivery")
        closest = max(seen, key=lambda checks: sum(checks.passed))
        return Look(began_at, "invalid_message", len(messages), closest)

    def _listed_checks(self, message: models.MailpitSummary) -> tuple[bool, bool]:
        """Whether the subject fits, and whether it may have come in time."""
        may_be_in_time = not message.created.microsecond or self._is_in_time(message.created)
        return subject_fits(self._run.fingerprints, message.subject), may_be_in_time

    def _is_in_time(self, received_at: datetime) -> bool:
        return self._run.contract.started_at <= received_at < self._run.contract.expires_at

    def _received_at(self, message: models.MailpitSummary, content: Content) -> datetime:
        """With --use-message-dates, Mailpit lists the sender's Date. Then its own stamp counts."""
        may_be_date = not message.created.microsecond or _FRACTION.search(content.date_header)
        if not (content.date_header and content.stamped_at and may_be_date):
            return message.created
        started_at = self._run.contract.started_at
        is_first_second = content.stamped_at == started_at.replace(microsecond=0)
        return started_at if is_first_second else content.stamped_at

    async def _check(self, mailbox: Mailbox, message: models.MailpitSummary) -> Checks | None:
        if message.id not in self._checked:
            content = await mailbox.content(message)
            if content is None:
                return None
            contract = self._run.contract
            links = [check_link(url, contract, self._run.fingerprints) for url in content.urls]
            received_at = self._received_at(message, content)
            self._checked[message.id] = Checks(
                message,
                received_at,
                in_time=self._is_in_time(received_at),
                subject=subject_fits(self._run.fingerprints, message.subject),
                correlation=content.names(contract.run_id),
                link=any(map(_fits, links)),
                links=sorted(links, key=_fits, reverse=True)[:_SHOWN_LINKS],
            )
        return self._checked[message.id]


def _fits(link: models.Link) -> bool:
    return link.host_matches and link.purpose_matches
