"""What every request passes on its way to a page: sign-in, the rules for forms, and errors."""

from contextlib import suppress
from functools import partial
from inspect import iscoroutinefunction
from typing import cast
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from skillc.console.forms import (
    MAX_FORM_BYTES,
    Fields,
    Submissions,
    fingerprint,
    read_fields,
    text_fields,
)
from skillc.console.rendering import link
from skillc.console.sessions import Recent, SessionStore
from skillc.console.settings import VIEW_SCOPE, Settings
from skillc.console.signin import SignIn
from skillc.console.visit import Page, PageError, Visit
from skillc.core.errors import RefusedError, SkillcError
from skillc.registry.connection import RegistryUnavailable
from skillc.registry.location import NoRegistry

_MAX_OPEN_FORM_BYTES = 64 * 1024
_MAX_DRAFTS = 100
_MISTAKES = (400, 403, 413)
_SEND_AGAIN = "Nothing was done yet. What you typed is below: check it, and send it again."


class Dispatcher:
    def __init__(self, settings: Settings, sessions: SessionStore, sign_in: SignIn) -> None:
        self._settings, self._sessions, self._sign_in = settings, sessions, sign_in
        self._submissions = Submissions()
        self._drafts = Recent[Fields](_MAX_DRAFTS)
        """The text of forms that could not be submitted. It outlasts the session."""

    async def respond(self, page: Page, request: Request) -> Response:
        visit = Visit(request, self._settings, self._sessions, self._sessions.of(request))
        try:
            visit.person = await self._sign_in.person(visit)
            response = await self._open(page, visit)
        except SkillcError as error:
            response = await self._explain(page, visit, error)
        self._sessions.set_cookie(request, response, visit.session)
        return response

    async def _open(self, page: Page, visit: Visit) -> Response:
        is_post = page.method == "POST"
        if page.is_open:
            if is_post:
                await _read_form(visit, _MAX_OPEN_FORM_BYTES)
            return await _run(page, visit)
        if visit.person is None:
            return await self._ask_to_sign_in(page, visit)
        visit.require(VIEW_SCOPE)
        if is_post:
            await _read_form(visit, await run_in_threadpool(page.max_bytes, visit))
        elif draft := self._drafts.get(visit.text("draft")):
            visit.form, visit.error = draft, _SEND_AGAIN
        if page.form is None:
            return await _run(page, visit)
        key = visit.session.cookie, _address(visit.request), fingerprint(visit.form)
        return await self._submissions.run_once(key, partial(_run, page, visit))

    async def _ask_to_sign_in(self, page: Page, visit: Visit) -> Response:
        if page.form is None:
            return visit.redirect(link("sign-in", next=_address(visit.request)))
        visit.form, _ = await read_fields(visit.request, MAX_FORM_BYTES)
        return visit.redirect(link("sign-in", next=self._keep(page.form, visit), kept="on"))

    def _keep(self, form: Page, visit: Visit) -> str:
        """Stores what was typed, and returns the address of the form that is filled in with it."""
        request = visit.request
        typed = {**request.query_params, **text_fields(visit.form)}
        values = {name: quote(value, safe="") for name, value in request.path_params.items()}
        return f"{form.path.format_map(values)}?draft={self._drafts.add(Fields(typed))}"

    async def _explain(self, page: Page, visit: Visit, error: SkillcError) -> Response:
        """Shows the form again after a mistake, or else an error page that links back to it."""
        match error:
            case NoRegistry():
                section = visit.request.scope["path"].split("/")[1]
                return visit.render("no_registry", section=section)
            case PageError():
                status, title = error.status, error.title
            case RegistryUnavailable():
                status, title = 503, "The registry is unavailable"
            case RefusedError() if page.method == "POST":
                status, title = 409, "Nothing was changed"
            case RefusedError():
                status, title = 404, "Not available"
            case _:
                status, title = 400, "This cannot be done"
        back = None
        if page.form and (page.is_open or visit.may(VIEW_SCOPE)):
            if status in _MISTAKES:
                visit.error = str(error)
                with suppress(SkillcError):  # If the form fails too, the first error gets a page.
                    response = await _run(page.form, visit)
                    response.status_code = status
                    return response
            elif not page.is_open:
                back = self._keep(page.form, visit)
        return visit.render("error", status, title=title, message=str(error), back=back)


async def _read_form(visit: Visit, limit: int) -> None:
    visit.form, is_too_long = await read_fields(visit.request, limit)
    if is_too_long:
        message = f"Nothing was done: this form may have {limit:,} bytes, with its files."
        raise PageError(413, "Too large", message)
    if not visit.sessions.is_form_token(visit.session, str(visit.form.get("csrf"))):
        message = "Nothing was done, because the page was from an earlier session. Try again."
        raise PageError(403, "This form has expired", message)


async def _run(page: Page, visit: Visit) -> Response:
    if iscoroutinefunction(page.function):
        return cast(Response, await page.function(visit))
    return cast(Response, await run_in_threadpool(page.function, visit))


def _address(request: Request) -> str:
    parts = filter(None, map(request.scope.get, ("raw_path", "query_string")))
    return b"?".join(parts).decode("latin-1")
