"""The console's server: its routes, its security headers and its check of Host and Origin."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillc.console import api, audit, calls, changes, review, skills
from skillc.console.dispatch import Dispatcher
from skillc.console.rendering import STATIC, link
from skillc.console.sessions import SessionStore
from skillc.console.settings import Settings
from skillc.console.signin import SignIn
from skillc.console.visit import Page, PageError, Visit
from skillc.gateway.access import Authenticator
from skillc.registry.client import RegistryClient
from skillc.runtime.http.listening import bind, is_local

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
    respond = Dispatcher(settings, sessions, sign_in).respond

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
        *(*calls.PAGES, *audit.AuditPages().pages, *api.ApiPages().pages),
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
