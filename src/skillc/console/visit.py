"""One request to the console, as a page's function gets it."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from starlette.datastructures import URL
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from skillc.console.forms import MAX_FORM_BYTES, Fields
from skillc.console.rendering import environment
from skillc.console.sessions import BrowserSession, Notice, SessionStore
from skillc.console.settings import OPERATE_SCOPE, VIEW_SCOPE, Settings
from skillc.core.errors import SkillcError
from skillc.gateway.access import REVIEW_SCOPE, has_scope
from skillc.registry.connection import Registry, timestamp
from skillc.registry.location import opened
from skillc.registry.signing.ssh import SigningKey
from skillc.runtime.caller import Caller


class PageError(SkillcError):
    """Ends a request with an error page."""

    def __init__(self, status: int, title: str, message: str) -> None:
        super().__init__(message)
        self.status, self.title = status, title


class Person(NamedTuple):
    name: str
    """The name that the history and approvals record."""
    caller: Caller
    credential: str
    """The key or token that the API page sends to the gateway."""


@dataclass
class Visit:
    request: Request
    settings: Settings
    sessions: SessionStore
    session: BrowserSession
    person: Person | None = None
    form: Fields = field(default_factory=Fields)
    """The fields that were submitted, or that were kept for the form that is shown again."""
    error: str = ""
    """Why the form is shown again."""

    @property
    def actor(self) -> str:
        assert self.person, "only the sign-in pages are open to everyone"
        return self.person.name

    @property
    def signing_key(self) -> SigningKey | None:
        """With a provider, the console never signs for an API key, which a DBA could create."""
        has_api_key = self.person is not None and self.person.caller.key_id is not None
        return None if has_api_key and self.settings.client else self.settings.signing_key

    def may(self, scope: str) -> bool:
        return self.person is not None and has_scope(self.person.caller, scope)

    def require(self, scope: str) -> None:
        if not self.may(scope):
            message = f"This needs the scope `{scope}`, which {self.actor} does not have."
            raise PageError(403, "Not allowed", message)

    def text(self, name: str, default: str = "") -> str:
        """A value from the path, or else from the form, or else from the query."""
        given = self.form.get(name, self.request.query_params.get(name, default))
        value = self.request.path_params.get(name, given)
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
        usual = {
            "csrf": self.sessions.form_token(self.session),
            "user": self.person and self.person.name,
            "may_view": self.may(VIEW_SCOPE),
            "may_review": self.may(REVIEW_SCOPE),
            "may_operate": self.may(OPERATE_SCOPE),
            "notice": self.session.notices.get(self.text("notice")),
            "typed": self.text,
            "error": self.error,
        }
        html = environment.get_template(f"{template}.html").render(usual | values)
        return HTMLResponse(html.encode(errors="backslashreplace"), status_code)

    def redirect(self, path: str, notice: str = "", tone: str = "good") -> Response:
        """The address names the notice, so that it survives a cancelled load and a reload."""
        if notice:
            key = self.session.notices.add(Notice(notice, tone, timestamp(datetime.now(UTC))))
            path = str(URL(path).include_query_params(notice=key))
        return RedirectResponse(path, 303)


class Page(NamedTuple):
    method: str
    path: str
    function: Callable[[Visit], Response | Awaitable[Response]]
    """A plain function runs in a thread, and may use the registry."""
    is_open: bool = False
    """Whether it needs no sign-in. Every other page needs the scope to view."""
    form: "Page | None" = None
    """The page with the form that submits to this one. It is shown again after a mistake."""
    max_bytes: Callable[[Visit], int] = lambda _: MAX_FORM_BYTES
    """The limit for a posted form. It runs in a thread, and sees only the path and the query."""


def form_pages(
    path: str, show: Callable[[Visit], Response], submit: Callable[[Visit], Response]
) -> list[Page]:
    """A form that posts to its own address."""
    form = Page("GET", path, show)
    return [form, Page("POST", path, submit, form=form)]
