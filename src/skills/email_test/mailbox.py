"""One recipient's mail in Mailpit."""

import time
from http import HTTPStatus

from generated.email_test import models, operations
from skillc.runtime import UpstreamRefused, UpstreamTimeout

from .content import Content, read_content

_PAGE_SIZE = 100
_LARGEST_MESSAGE_BYTES = 10_000_000


class Mailbox:
    """Raises UpstreamError when Mailpit fails, and sends no request after `seconds`."""

    def __init__(self, ctx: operations.Context, recipient: str, seconds: float) -> None:
        self._mailpit, self._recipient = ctx.upstreams.mailpit, recipient
        self._deadline = time.monotonic() + seconds

    async def messages(self) -> list[models.MailpitSummary]:
        """Newest first."""
        matches: dict[str, models.MailpitSummary] = {}
        start = total = 0
        while True:
            self._ensure_time()
            query = {"query": f"addressed:{self._recipient}", "start": start, "limit": _PAGE_SIZE}
            page = await self._mailpit.search(query=query)
            # New mail pushes messages onto the next page, where they only repeat. A deletion
            # pulls them onto a page that has been read.
            matches |= {message.id: message for message in page.messages}
            if page.messages_count < total:
                start = total = 0
            elif len(page.messages) < _PAGE_SIZE:
                own = filter(self._is_own, matches.values())
                return sorted(own, key=lambda message: message.created, reverse=True)
            else:
                start, total = start + _PAGE_SIZE, page.messages_count

    async def content(self, message: models.MailpitSummary) -> Content | None:
        is_readable = message.size <= _LARGEST_MESSAGE_BYTES
        return await self.read(message.id) if is_readable else Content()

    async def read(self, message_id: str) -> Content | None:
        """None if the message is gone."""
        self._ensure_time()
        try:
            return read_content(await self._mailpit.get_source(path={"ID": message_id}))
        except UpstreamRefused as refusal:
            if refusal.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def empty(self) -> None:
        # Deleting by search would also take the mail of an address that contains this one.
        for message in await self.messages():
            self._ensure_time()
            await self._mailpit.delete_messages(body=models.MailpitSelection(ids=[message.id]))

    def _is_own(self, message: models.MailpitSummary) -> bool:
        """Mailpit lists under Bcc whoever is only on the envelope."""
        recipients = (*(message.to or ()), *(message.cc or ()), *(message.bcc or ()))
        return any(recipient.address.lower() == self._recipient for recipient in recipients)

    def _ensure_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise UpstreamTimeout("the mailbox took too long")
