"""The gateway's routes, as a plain ASGI app. Health checks and OAuth metadata are open."""

import json
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from skillc.core.wire.problems import Problem, missing_scopes
from skillc.gateway import metrics
from skillc.gateway.access import REVIEW_SCOPE, Authenticator, has_scope, require_scopes
from skillc.gateway.admission import Admission, no_slot
from skillc.gateway.mcp.http import McpEndpoint
from skillc.gateway.metadata import ResourceMetadata, with_oauth_challenges
from skillc.gateway.slow_clients import BUFFERED_BYTES, holding_a_slot
from skillc.gateway.versions import RunningVersion, Staging, VersionHost, VersionManager
from skillc.runtime.audit.records import Action, CallRecord, Log
from skillc.runtime.caller import ANONYMOUS, Caller
from skillc.runtime.http.endpoint import SKILL_PATH, answer_response, raw_path
from skillc.runtime.http.pages import DOCS_FILES, docs_file, docs_page, spec_page
from skillc.runtime.pipeline.calls import as_problem
from skillc.runtime.pipeline.service import refuse
from skillc.runtime.tracing.context import traced_by_headers

_STAGED = re.compile(r"/staging/([^/]+)/(0|[1-9][0-9]{0,9})(/.*)?")
_SPEC = re.compile(r"/specs/([^/]+)\.json")
_READ_ONLY_HEADER = (b"x-read-only", b"true")
_EFFECTS_HEADER_BYTES = 3000  # Proxies often allow 4 KB for all headers.
_MIN_TRANSFERS = 8
_CALLER = "skillc.gateway.caller"

_console = logging.getLogger("skillc")


class Gateway:
    def __init__(
        self,
        host: VersionHost,
        access: Authenticator,
        manager: VersionManager,
        staging: Staging,
        log: metrics.MeteredLog,
        metadata: ResourceMetadata | None,
    ) -> None:
        self._metadata = metadata
        self.host, self._access, self._log = host, access, log
        self._manager, self._staging = manager, staging
        self.mcp = McpEndpoint(
            lambda: manager.serving, _known_caller, log, challenges=bool(metadata)
        )
        self.is_stopping = False
        self._transfers = Admission(max(host.admission.size, _MIN_TRANSFERS))
        """Separate slots for /mcp and for large pages, so that a flood of calls leaves them up."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path, caller = Request(scope, receive), raw_path(scope), None
        response: ASGIApp
        metadata = self._metadata
        if tokens := self._access.tokens:
            send = with_oauth_challenges(send, path, tokens, metadata)
        try:
            if path in ("/healthz", "/readyz") and request.method in ("GET", "HEAD"):
                response = self._health(path)
            elif metadata and path in metadata.resources and request.method in ("GET", "HEAD"):
                serving = self._manager.serving.values()
                response = metadata.page(path, (version.contract for version in serving))
            else:
                caller = await self._access.identify(scope)
                if found := SKILL_PATH.fullmatch(path):
                    endpoint = self._serving(found[1], caller).endpoint
                    caller = traced_by_headers(caller, scope["headers"])
                    answer, operation = endpoint.call(request, found[2] or "", caller)
                    reply = answer_response(await answer, operation)
                    response = self._sent_in_a_slot(reply, found[1], caller)
                else:
                    response = await self._route(request, path, caller)
        except Problem as problem:
            response = await self._refuse(problem, scope, caller)
        except Exception as error:  # noqa: BLE001 - its text must not reach the console
            _console.error("a request failed with %s; the log has it", type(error).__name__)
            response = await self._refuse(as_problem(error), scope, caller)
        await response(scope, receive, send)

    def _health(self, path: str) -> Response:
        is_ready = self._manager.is_ready and not (self.is_stopping or self._log.is_failing)
        if path == "/healthz" or is_ready:
            return JSONResponse({"status": "ok"})
        # This is not logged, since the log's database may be what is down.
        return JSONResponse({"status": "unavailable"}, 503, {"Retry-After": "1"})

    async def _route(self, request: Request, path: str, caller: Caller) -> ASGIApp:
        """Handles every path other than those of the live skills."""
        if found := _STAGED.fullmatch(path):
            if not (has_scope(caller, REVIEW_SCOPE) and has_scope(caller, found[1])):
                detail = f"This needs the scope {REVIEW_SCOPE}, and the skill's id as a scope."
                raise missing_scopes([REVIEW_SCOPE, found[1]], detail)
            version = await self._staging.version(found[1], int(found[2]))
            caller = traced_by_headers(caller, request.scope["headers"])
            pending, operation = version.endpoint.call(request, found[3] or "", caller, True)
            response = answer_response(answer := await pending, operation)
            response.raw_headers += [_READ_ONLY_HEADER, _effects_header(answer.actions)]
            return self._sent_in_a_slot(response, found[1], caller)
        if path == "/mcp":
            request.scope[_CALLER] = caller
            return self._transfer(self.mcp, path, caller)
        response = self._page(request, path, caller)
        if request.method not in ("GET", "HEAD"):
            raise Problem("method_not_allowed", headers={"Allow": "GET, HEAD"})
        is_small = len(response.body) <= BUFFERED_BYTES
        return response if is_small else self._transfer(response, "pages", caller)

    def _sent_in_a_slot(self, response: Response, skill_id: str, caller: Caller) -> ASGIApp:
        if len(response.body) <= BUFFERED_BYTES:
            return response
        return holding_a_slot(response, self.host.admission, skill_id, caller.user_id)

    def _transfer(self, app: ASGIApp, kind: str, caller: Caller) -> ASGIApp:
        if not self._transfers.admits(kind, caller.user_id):
            raise no_slot()
        return holding_a_slot(app, self._transfers, kind, caller.user_id)

    def _page(self, request: Request, path: str, caller: Caller) -> Response:
        if found := _SPEC.fullmatch(path):
            contract = self._serving(found[1], caller).contract
            require_scopes(caller, contract.skill_id)
            return spec_page(contract, request.query_params)
        if path == "/docs":
            visible = [name for name in self._manager.serving if has_scope(caller, name)]
            return docs_page(visible, request.query_params.get("skill"))
        if path in DOCS_FILES:
            return docs_file(path)
        if path == "/metrics":
            shown = metrics.Metrics(self._log.registry, self.host, self._manager, caller)
            return Response(shown.text(), media_type=metrics.MEDIA_TYPE)
        if path in ("/healthz", "/readyz"):
            return self._health(path)
        raise Problem("not_found")

    def _serving(self, skill_id: str, caller: Caller) -> RunningVersion:
        if version := self._manager.serving.get(skill_id):
            return version
        if skill_id not in self._manager.wanted:
            raise Problem("not_found")
        require_scopes(caller, skill_id)
        why = self._manager.errors.get(skill_id, "it is still warming")
        # The reason can quote the skill's code or settings, so only the log gets it.
        detail = "The active version is not serving"
        raise Problem("unavailable", f"{detail}.", evidence={"detail": f"{detail}: {why}"})

    async def _refuse(self, problem: Problem, scope: Scope, caller: Caller | None) -> Response:
        path, caller = raw_path(scope), traced_by_headers(caller or ANONYMOUS, scope["headers"])
        found = SKILL_PATH.fullmatch(path) or _STAGED.fullmatch(path) or _SPEC.fullmatch(path)
        skill_id = found[1] if found else ""
        if path.startswith("/skills/") and (version := self._manager.serving.get(skill_id)):
            return answer_response(await version.refuse(problem, caller))
        # Any other name is only the caller's text, which the log does not keep.
        is_known = skill_id in self._manager.wanted or has_scope(caller, skill_id)
        log = _RefusalLog(self._log, skill_id if is_known else "", path.startswith("/staging/"))
        return answer_response(await refuse(log, problem, caller))


@dataclass
class _RefusalLog:
    """Adds what the path says to the record of a call that reached no version."""

    log: Log
    skill_id: str
    is_staging: bool

    async def write(self, record: CallRecord) -> None:
        record.skill_id, record.read_only = self.skill_id or None, self.is_staging
        await self.log.write(record)


def _known_caller(request: Request) -> Caller:
    caller: Caller = request.scope[_CALLER]
    return caller


def _effects_header(actions: Collection[Action]) -> tuple[bytes, bytes]:
    """Lists as many of the call's actions as fit in a header. The log has all of them."""
    listed: list[str] = []
    room = _EFFECTS_HEADER_BYTES
    for action in actions:
        summary = {name: getattr(action, name) for name in ("kind", "name", "outcome", "simulated")}
        text = json.dumps(summary, separators=(",", ":"))
        if (room := room - len(text) - 1) < 0:
            listed.append(f'{{"more":{len(actions) - len(listed)}}}')
            break
        listed.append(text)
    return b"x-effects", f"[{','.join(listed)}]".encode()
