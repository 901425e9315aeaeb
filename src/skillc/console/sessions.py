"""Browser sessions. They live in memory, so no credential is in a cookie or on a disk."""

import hmac
import secrets
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from starlette.requests import Request
from starlette.responses import Response

_SESSION_SECONDS = 12 * 3600
_MAX_SESSIONS = 10_000
_MAX_NOTICES = 20

_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    """A thread-safe mapping that drops its oldest entry when it is full."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[Hashable, _Value] = {}
        self._lock = threading.Lock()

    def add(self, value: _Value) -> str:
        """Stores the value under a new key that cannot be guessed, and returns the key."""
        self.put(key := secrets.token_urlsafe(16), value)
        return key

    def put(self, key: Hashable, value: _Value) -> None:
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._capacity:
                del self._values[next(iter(self._values))]

    def get(self, key: Hashable) -> _Value | None:
        return self._values.get(key)

    def pop(self, key: Hashable) -> _Value | None:
        with self._lock:
            return self._values.pop(key, None)


class Notice(NamedTuple):
    """The result of a change, which the page after it shows."""

    text: str
    tone: str
    time: str


@dataclass
class BrowserSession:
    cookie: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    credential: str = field(default="", repr=False)
    """The key or the access token. It is checked again for each request."""
    notices: Recent[Notice] = field(default_factory=lambda: Recent(_MAX_NOTICES))
    expires: float = field(default_factory=lambda: time.monotonic() + _SESSION_SECONDS)


class SessionStore:
    def __init__(self, *, port: int, is_https: bool) -> None:
        # Browsers share cookies between ports. The prefix keeps sibling domains from setting it.
        self._name = "__Host-skillc" if is_https else f"skillc-{port}"
        self._is_https = is_https
        self._secret = secrets.token_bytes(32)
        self._stored = Recent[BrowserSession](_MAX_SESSIONS)

    def of(self, request: Request) -> BrowserSession:
        """A session is stored only at sign-in, so anonymous requests cannot fill the store."""
        if not (cookie := request.cookies.get(self._name)):
            return BrowserSession()
        found = self._stored.get(cookie)
        return found if found and time.monotonic() < found.expires else BrowserSession(cookie)

    def store(self, session: BrowserSession) -> None:
        self._stored.put(session.cookie, session)

    def replace(self, session: BrowserSession) -> BrowserSession:
        """Ends the session, and returns one with a new cookie."""
        self._stored.pop(session.cookie)
        return BrowserSession()

    def set_cookie(self, request: Request, response: Response, session: BrowserSession) -> None:
        if request.cookies.get(self._name) != session.cookie:
            response.set_cookie(self._name, session.cookie, secure=self._is_https, httponly=True)

    def token(self, session: BrowserSession, purpose: str) -> str:
        """A value that only this process can derive from the session's cookie."""
        return hmac.digest(self._secret, f"{purpose}:{session.cookie}".encode(), "sha256").hex()

    def is_token(self, session: BrowserSession, purpose: str, given: str) -> bool:
        expected = self.token(session, purpose).encode()
        return hmac.compare_digest(expected, given.encode(errors="replace"))

    def form_token(self, session: BrowserSession) -> str:
        """A CSRF token that is new for each page, which tells a new form from a repeated one."""
        nonce = secrets.token_hex(8)
        return f"{nonce}.{self.token(session, f'form {nonce}')}"

    def is_form_token(self, session: BrowserSession, given: str) -> bool:
        nonce, _, token = given.partition(".")
        return nonce.isascii() and self.is_token(session, f"form {nonce}", token)
