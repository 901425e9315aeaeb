"""What matters in the source of a message: its links, the run that it names, and its times."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes
from email.errors import MessageError
from email.message import Message
from email.utils import parsedate_to_datetime
from html.parser import HTMLParser
from urllib.parse import unquote
from uuid import UUID

_WEB = re.compile(r"https?:", re.IGNORECASE | re.ASCII)
# Any scheme, so that a URL inside another, as in ftp://a/?https://b, is not taken for a link.
_IN_TEXT = re.compile(r"(?<![A-Za-z0-9+-])[A-Za-z][A-Za-z0-9+-]*://[^\s<>\"]+")
# Browsers leave the "&reg" of "&region=eu" alone in an attribute, and Python does not.
_BARE_AMPERSAND = re.compile(r"&(?![A-Za-z0-9]+;|#)")
_NO_BARE_LINKS = ("a", "script", "style", "title")
_PUNCTUATION = ".,;:!?'*“”»«。"
_OPENERS = {")": "(", "]": "["}


@dataclass(repr=False)
class Content:
    run_id_headers: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    date_header: str = ""
    stamped_at: datetime | None = None
    """From the Received header that Mailpit puts above the sender's, to the second."""

    def names(self, run_id: UUID) -> bool:
        whole = re.compile(rf"(?<![\w-]){run_id}(?![\w-])", re.IGNORECASE | re.ASCII)
        return str(run_id) in self.run_id_headers or any(
            whole.search(unquote(text)) for text in self.texts
        )


def read_content(source: bytes) -> Content:
    """Of a broken message, it gives what could be read."""
    content = Content()
    # HTMLParser refuses some declarations with AssertionError.
    with suppress(
        MessageError, ValueError, OverflowError, TypeError, RecursionError, AssertionError
    ):
        message = message_from_bytes(source)
        headers = message.get_all("X-Run-Id", [])
        content.run_id_headers.extend(str(header).strip().lower() for header in headers)
        content.date_header = str(message.get("Date", ""))
        content.stamped_at = _stamp(str(message.get("Received", "")))
        for part in _bodies(message):
            text = _decoded(part)
            if part.get_content_subtype() == "html":
                content.texts.append(html.unescape(text))
                _Anchors(content.urls).read(text)
            else:
                content.texts.append(text)
                content.urls.extend(_urls_in(text))
    content.urls[:] = dict.fromkeys(filter(_WEB.match, content.urls))
    return content


def _stamp(received: str) -> datetime | None:
    route, _, when = received.rpartition(";")
    return parsedate_to_datetime(when).astimezone(UTC) if "(Mailpit)" in route else None


def _bodies(part: Message) -> Iterator[Message]:
    """Attachments and forwarded messages are not the body."""
    if part.get_content_disposition() == "attachment":
        return
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for child in part.get_payload():
            if isinstance(child, Message):
                yield from _bodies(child)
    elif part.get_content_type() in ("text/plain", "text/html"):
        yield part


def _decoded(part: Message) -> str:
    payload = part.get_payload(decode=True)
    if not isinstance(payload, bytes):
        return ""
    try:
        return payload.decode(part.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):
        return payload.decode("utf-8", "replace")


def _urls_in(text: str) -> Iterator[str]:
    """Each without the punctuation of the sentence around it."""
    for found in _IN_TEXT.findall(text):
        url = found.rstrip(_PUNCTUATION)
        opener = _OPENERS.get(url[-1])
        is_unpaired = opener and url.count(url[-1]) > url.count(opener)
        yield url[:-1].rstrip(_PUNCTUATION) if is_unpaired else url


class _Anchors(HTMLParser):
    """A link is where it leads, whatever its label says."""

    def __init__(self, urls: list[str]) -> None:
        super().__init__()
        self._urls = urls
        self._inside: set[str] = set()

    def read(self, markup: str) -> None:
        self.feed(_BARE_AMPERSAND.sub("&amp;", markup))
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _NO_BARE_LINKS:
            self._inside.add(tag)
        target = next((value for name, value in attrs if name == "href"), None)
        if target and tag in ("a", "area"):
            self._urls.append(re.sub(r"[\t\r\n]", "", target).strip(" "))

    def handle_endtag(self, tag: str) -> None:
        self._inside.discard(tag)

    def handle_data(self, data: str) -> None:
        if not self._inside:
            self._urls.extend(_urls_in(data))
