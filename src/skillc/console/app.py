"""The console's routes, and what every request passes before it reaches a page."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from inspect import iscoroutinefunction
from typing import cast

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillc.console import api, audit, calls, changes, review, skills
from skillc.console.rendering import STATIC, link
from skillc.console.sessions import SessionStore
from skillc.console.settings import VIEW_SCOPE, Settings
from skillc.console.signin import SignIn
from skillc.console.visit import Page, PageError, Visit
from skillc.core.errors import RefusedError, SkillcError
from skillc.gateway.access import Authenticator
from skillc.registry.client import RegistryClient
from skillc.registry.connection import RegistryUnavailable
from skillc.registry.location import NoRegistry
from skillc.runtime.http.listening import bind, is_local

_MAX_FORM_BYTES = 16 * 1024 * 1024
_MAX_OPEN_FORM_BYTES = 64 * 1024
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a browser would send forms with the Origin null.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def run(settings: Settings) -> None:
    options = settings.options
    with bind(options.host, options.port) as listener, suppress(KeyboardInterrupt):
        listener.listen()
        port = listener.getsockname()[1]
        host = f"[{options.host}]" if ":" in options.host else options.host
        address, who = settings.origin or f"http://{host}:{port}", "sign-in is required"
        if settings.local_token:
            address += link("sign-in", token=settings.local_token)
            who = f"you are {options.local_user}"
        print(f"Console: {address} ({who})", flush=True)
        config = uvicorn.Config(
            create_app(settings, port),
            log_level="warning",
            access_log=False,  # A search can name a user.
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([listener])


def create_app(settings: Settings, port: int) -> ASGIApp:
    registry = RegistryClient(settings.database_url)
    sign_in = SignIn(Authenticator(registry, settings.tokens))
    sessions = SessionStore(port=port, is_https=(settings.origin or "").startswith("https:"))

    async def respond(page: Page, request: Request) -> Response:
        visit = Visit(request, settings, sessions, sessions.of(request))
        try:
            visit.person = await sign_in.person(visit)
            response = await _open(page, visit)
        except SkillcError as error:
            response = _error_page(visit, error)
        finally:
            await request.close()
        sessions.set_cookie(request, response, visit.session)
        return response

    async def failed(request: Request, error: Exception) -> Response:
        def refuse(visit: Visit) -> Response:
            if isinstance(error, HTTPException):
                raise PageError(error.status_code, "No such page", "Check the address.")
            raise PageError(500, "This page failed", "The console's output has the cause.")

        return await respond(Page("GET", "", refuse, is_open=True), request)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        await registry.aclose()

    pages = (
        *(*sign_in.pages, *skills.SkillPages().pages, *review.PAGES, *changes.PAGES),
        *(*calls.PAGES, *audit.AuditPages().pages, *api.PAGES),
    )
    routes = [
        Route("/healthz", lambda _: JSONResponse({"status": "ok"})),
        Mount("/static", StaticFiles(directory=STATIC)),
        *(Route(page.path, partial(respond, page), methods=[page.method]) for page in pages),
    ]
    handlers = dict.fromkeys((HTTPException, Exception), failed)
    app = Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)
    app.router.redirect_slashes = False
    return _SameSiteOnly(app, settings)


async def _open(page: Page, visit: Visit) -> Response:
    request = visit.request
    if not page.is_open:
        if visit.person is None:
            target = b"?".join(filter(None, map(request.scope.get, ("raw_path", "query_string"))))
            here = target.decode("latin-1")
            return visit.redirect(link("sign-in", next=here if page.method == "GET" else None))
        visit.require(VIEW_SCOPE)
    if page.method == "POST":
        limit = _MAX_OPEN_FORM_BYTES if page.is_open else _MAX_FORM_BYTES
        length = request.headers.get("content-length", "")
        if not length.isdigit() or int(length) > limit:
            message = f"A form must state its length, and may have {limit:,} bytes."
            raise PageError(413, "Too large", message)
        try:
            visit.form = await request.form(max_part_size=limit)
        except HTTPException as error:
            raise PageError(400, "The form cannot be read", error.detail) from None
        if not visit.sessions.is_token(visit.session, "csrf", visit.text("csrf")):
            message = "Nothing was changed. Go back, reload the page and try again."
            raise PageError(403, "This form has expired", message)
    if iscoroutinefunction(page.function):
        return cast(Response, await page.function(visit))
    return cast(Response, await run_in_threadpool(page.function, visit))


def _error_page(visit: Visit, error: SkillcError) -> Response:
    match error:
        case NoRegistry():
            return visit.render("no_registry", section=visit.request.scope["path"].split("/")[1])
        case PageError():
            status, title = error.status, error.title
        case RegistryUnavailable():
            status, title = 503, "The registry is unavailable"
        case RefusedError() if visit.request.method == "POST":
            status, title = 409, "Nothing was changed"
        case RefusedError():
            status, title = 404, "Not available"
        case _:
            status, title = 400, "This cannot be done"
    return visit.render("error", status, title=title, message=str(error))


class _SameSiteOnly:
    """Refuses a foreign Host or Origin, and adds the security headers to every answer."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and not self._accepts(Headers(scope=scope), scope["path"]):
            own = self._settings.origin or "its own address"
            app = PlainTextResponse(f"The console answers only to {own}.", 403)
        await app(scope, receive, send_with_headers)

    def _accepts(self, headers: Headers, path: str) -> bool:
        own, host = self._settings.origin, headers.get("host", "").lower()
        if own:
            # A load balancer checks health by the address of the process.
            is_own_host = host == own.partition("://")[2] or path == "/healthz"
            return is_own_host and headers.get("origin", own) == own
        is_same = headers.get("origin", f"://{host}").partition("://")[2] == host
        return is_same and (not self._settings.local_token or is_local(headers.raw))
