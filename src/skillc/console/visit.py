"""One request to the console, as a page's function gets it."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from skillc.console.rendering import environment
from skillc.console.sessions import BrowserSession, SessionStore
from skillc.console.settings import OPERATE_SCOPE, VIEW_SCOPE, Settings
from skillc.core.errors import SkillcError
from skillc.gateway.access import REVIEW_SCOPE, has_scope
from skillc.registry.connection import Registry
from skillc.registry.location import opened
from skillc.registry.ssh import SigningKey
from skillc.runtime.caller import Caller


class PageError(SkillcError):
    """Ends a request with an error page."""

    def __init__(self, status: int, title: str, message: str) -> None:
        super().__init__(message)
        self.status, self.title = status, title


class Person(NamedTuple):
    name: str
    """As the history and approvals have it."""
    caller: Caller
    credential: str
    """For calls to the gateway."""


@dataclass
class Visit:
    request: Request
    settings: Settings
    sessions: SessionStore
    session: BrowserSession
    person: Person | None = None
    form: FormData = field(default_factory=FormData)

    @property
    def actor(self) -> str:
        assert self.person, "only the sign-in pages are open to everyone"
        return self.person.name

    @property
    def signing_key(self) -> SigningKey | None:
        """With a provider, an API key gets no signature: the database's owner can make one."""
        has_api_key = self.person is not None and self.person.caller.key_id is not None
        return None if has_api_key and self.settings.client else self.settings.signing_key

    def may(self, scope: str) -> bool:
        return self.person is not None and has_scope(self.person.caller, scope)

    def require(self, scope: str) -> None:
        if not self.may(scope):
            message = f"This needs the scope `{scope}`, which {self.actor} does not have."
            raise PageError(403, "Not allowed", message)

    def text(self, name: str) -> str:
        """A value from the path, or else from the form or the query."""
        source = self.form if self.request.method == "POST" else self.request.query_params
        value = self.request.path_params.get(name, source.get(name))
        return value.strip() if isinstance(value, str) else ""

    def number(self, name: str) -> int | None:
        if not (text := self.text(name)):
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise SkillcError(f"The {name} must be a whole number of at most 9 digits.")
        return int(text)

    def registry(self) -> AbstractContextManager[Registry]:
        return opened(self.settings.database_url, create=False)

    def render(self, template: str, status_code: int = 200, /, **values: object) -> Response:
        notice, self.session.notice = self.session.notice, ""
        html = environment.get_template(f"{template}.html").render(
            csrf=self.sessions.token(self.session, "csrf"),
            user=self.person and self.person.name,
            may_view=self.may(VIEW_SCOPE),
            may_review=self.may(REVIEW_SCOPE),
            may_operate=self.may(OPERATE_SCOPE),
            notice=notice,
            **values,
        )
        return HTMLResponse(html.encode(errors="backslashreplace"), status_code)

    def redirect(self, path: str, notice: str = "") -> Response:
        if notice:
            self.session.notice = notice
            self.sessions.store(self.session)
        return RedirectResponse(path, 303)


class Page(NamedTuple):
    method: str
    path: str
    function: Callable[[Visit], Response | Awaitable[Response]]
    """A plain function runs in a thread, and may use the registry."""
    is_open: bool = False
    """Whether it needs no sign-in. Every other page needs the scope to view."""
