"""Browser sessions. They live in memory, so no credential is in a cookie or on a disk."""

import hmac
import secrets
import threading
import time
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import Response

_SESSION_SECONDS = 12 * 3600
_MAX_SESSIONS = 10_000


@dataclass
class BrowserSession:
    cookie: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    credential: str = field(default="", repr=False)
    """The key or the access token. It is checked again for each request."""
    notice: str = ""
    """The result of the last change, which the next page shows."""
    expires: float = field(default_factory=lambda: time.monotonic() + _SESSION_SECONDS)


class SessionStore:
    def __init__(self, *, port: int, is_https: bool) -> None:
        # Browsers share cookies between ports. The prefix keeps sibling domains from setting it.
        self._name = "__Host-skillc" if is_https else f"skillc-{port}"
        self._is_https = is_https
        self._secret = secrets.token_bytes(32)
        self._stored: dict[str, BrowserSession] = {}
        self._lock = threading.Lock()

    def of(self, request: Request) -> BrowserSession:
        """A session takes no memory until it is stored, so strangers cannot push others out."""
        if not (cookie := request.cookies.get(self._name)):
            return BrowserSession()
        found = self._stored.get(cookie)
        return found if found and time.monotonic() < found.expires else BrowserSession(cookie)

    def store(self, session: BrowserSession) -> None:
        with self._lock:
            self._stored[session.cookie] = session
            if len(self._stored) > _MAX_SESSIONS:
                del self._stored[next(iter(self._stored))]

    def replace(self, session: BrowserSession) -> BrowserSession:
        """Ends the session, and returns one with a new cookie."""
        with self._lock:
            self._stored.pop(session.cookie, None)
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
