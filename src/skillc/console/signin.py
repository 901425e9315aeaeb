"""Signs people in with a key, through the OpenID Connect provider, or with the local token.

A key or an access token is one that the gateway would accept, and the gateway's code checks it.
"""

import hmac
import re
from contextlib import suppress

import httpx
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from starlette.responses import Response

from skillc.console.settings import OAuthClient, Settings
from skillc.console.visit import Page, PageError, Person, Visit
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.core.wire.problems import Problem
from skillc.core.wire.tls import tls_context
from skillc.gateway.access import Authenticator
from skillc.gateway.tokens import is_secure
from skillc.registry.keys import check_name
from skillc.runtime.caller import Caller
from skillc.runtime.effects.callers import claim_at

_PROVIDER_SECONDS = 10
_FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class SignIn:
    def __init__(self, access: Authenticator) -> None:
        self._access = access
        form = Page("GET", "/sign-in", self._open, is_open=True)
        self.pages = [
            form,
            Page("POST", "/sign-in", self._with_key, is_open=True, form=form),
            Page("GET", "/sign-in/provider", self._to_provider, is_open=True),
            Page("GET", "/sign-in/callback", self._from_provider, is_open=True),
            Page("POST", "/sign-out", self._sign_out, is_open=True),
        ]

    async def person(self, visit: Visit) -> Person | None:
        try:
            return await self._identify(visit.settings, visit.session.credential)
        except PageError as error:
            if error.status == 401:
                return None
            raise

    async def _identify(self, settings: Settings, credential: str) -> Person:
        given = credential.encode(errors="replace")
        if settings.local_token:
            if not hmac.compare_digest(given, settings.local_token.encode()):
                message = "This is not the token that the console printed when it last started."
                raise PageError(401, "Not signed in", message)
            name = settings.options.local_user
            return Person(name, Caller(name, None), settings.gateway_token)
        headers = [(b"authorization", b"Bearer " + given)]
        try:
            caller = await self._access.identify({"headers": headers})
        except Problem as problem:
            if problem.code != "unauthenticated":
                raise PageError(503, "Sign-in is unavailable", problem.detail) from None
            message = f"The token was refused: {problem.evidence['token']}."
            raise PageError(401, "Not signed in", message) from None
        return Person(_name(caller, settings.name_claim), caller, credential)

    async def _open(self, visit: Visit) -> Response:
        if visit.settings.local_token and (token := visit.text("token")):
            return await self._start_session(visit, token, visit.text("next"))
        return self._show(visit)

    def _show(self, visit: Visit, status: int = 200, error: str = "") -> Response:
        return visit.render(
            "sign_in",
            status,
            next=_own_path(visit.text("next")),
            error=error or visit.error,
            has_provider=visit.settings.client is not None,
            is_local=visit.settings.local_token is not None,
        )

    async def _with_key(self, visit: Visit) -> Response:
        return await self._start_session(visit, visit.text("key"), visit.text("next"))

    async def _start_session(self, visit: Visit, credential: str, target: str) -> Response:
        try:
            await self._identify(visit.settings, credential)
        except PageError as error:
            return self._show(visit, error.status, str(error))
        visit.session = visit.sessions.replace(visit.session)
        visit.session.credential = credential
        visit.sessions.store(visit.session)
        return visit.redirect(_own_path(target))

    def _sign_out(self, visit: Visit) -> Response:
        visit.session = visit.sessions.replace(visit.session)
        return visit.redirect("/sign-in")

    async def _to_provider(self, visit: Visit) -> Response:
        client, target = _client(visit), _own_path(visit.text("next"))
        if visit.person:
            return visit.redirect(target)
        # The state and the PKCE verifier come from the cookie, so each attempt gets a new one.
        session = visit.session = visit.sessions.replace(visit.session)
        url = prepare_grant_uri(
            await _endpoint(client, "authorization_endpoint"),
            client.client_id,
            "code",
            client.redirect_uri,
            " ".join(client.scopes),
            visit.sessions.token(session, f"state {target}") + target,
            code_challenge=create_s256_code_challenge(visit.sessions.token(session, "verifier")),
            code_challenge_method="S256",
            resource=client.resource,
        )
        return visit.redirect(url)

    async def _from_provider(self, visit: Visit) -> Response:
        client = _client(visit)
        state, slash, rest = visit.text("state").partition("/")
        if not visit.sessions.is_token(visit.session, f"state {slash}{rest}", state):
            return self._show(visit, 400, "This sign-in began in another browser, or too long ago.")
        if not (code := visit.text("code")):
            return self._show(visit, 401, f"The provider refused: {visit.text('error')}.")
        body = prepare_token_request(
            "authorization_code",
            redirect_uri=client.redirect_uri,
            code=code,
            code_verifier=visit.sessions.token(visit.session, "verifier"),
            resource=client.resource,
        )
        method = "client_secret_basic" if client.secret else "none"
        url, headers, body = ClientAuth(client.client_id, client.secret, method).prepare(
            "POST", await _endpoint(client, "token_endpoint"), dict(_FORM_HEADERS), body
        )
        answer = await _ask(httpx.Request("POST", url, headers=headers, content=body))
        if not isinstance(token := answer.get("access_token"), str):
            return self._show(visit, 401, f"The provider gave no token: {answer.get('error')}.")
        return await self._start_session(visit, token, slash + rest)


def _name(caller: Caller, claim: str) -> str:
    """Returns a key's user, or a token's name claim. An unverified email is not used."""
    name = None if caller.key_id else claim_at(caller.claims, claim)
    is_unverified = claim == "email" and caller.claims.get("email_verified") not in (True, "true")
    if isinstance(name, str) and not is_unverified:
        with suppress(SkillcError):
            check_name(claim, name)
            return name.strip()
    return caller.user_id


def _own_path(target: str) -> str:
    return target if _OWN_PATH.fullmatch(target) else "/"


def _client(visit: Visit) -> OAuthClient:
    if visit.settings.client is None:
        raise PageError(404, "No provider", "This console has no `SKILLC_CONSOLE_CLIENT_ID`.")
    return visit.settings.client


async def _endpoint(client: OAuthClient, name: str) -> str:
    url = f"{client.issuer.rstrip('/')}/.well-known/openid-configuration"
    document = await _ask(httpx.Request("GET", url))
    found = document.get(name)
    if document.get("issuer") != client.issuer or not (isinstance(found, str) and is_secure(found)):
        message = f"{url} must name exactly the issuer in `SKILLC_JWT_ISSUER`, and an https {name}."
        raise PageError(502, "The provider cannot be used", message)
    return found


async def _ask(request: httpx.Request) -> dict[str, Json]:
    try:
        async with httpx.AsyncClient(timeout=_PROVIDER_SECONDS, verify=tls_context()) as http:
            answer = (await http.send(request)).json()
    except (httpx.HTTPError, ValueError) as error:
        message = f"{request.url} gave no usable answer ({type(error).__name__})."
        raise PageError(502, "The provider cannot be reached", message) from None
    return answer if isinstance(answer, dict) else {}
