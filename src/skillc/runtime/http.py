"""A Service over HTTP."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, TypeAlias
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from skillc.contract.model import LOCATIONS, Contract, Operation
from skillc.jsonvalue import MalformedJsonError, dumps
from skillc.runtime.caller import ANONYMOUS, Caller
from skillc.runtime.service import Answer, Service
from skillc.runtime.tracing import traced_by_headers
from skillc.wire import problems
from skillc.wire.codecs import codec_for
from skillc.wire.decoding import ParametersDecoder, header_text, split_pairs
from skillc.wire.encoding import header_bytes, header_value
from skillc.wire.media import find_media
from skillc.wire.messages import Arguments
from skillc.wire.paths import PathTable
from skillc.wire.problems import Problem
from skillc.wire.validation import read_form, too_large, unsupported_media_type

Identity: TypeAlias = (
    Caller
    | tuple[str, Collection[str] | None]
    | tuple[str, Collection[str] | None, Mapping[str, Any]]
    | None
)
Identify: TypeAlias = Callable[[Request], Identity | Awaitable[Identity]]
"""From a request to its user, scopes and optional claims. None means no valid credentials."""

CALL_ID_HEADER = "X-Call-Id"
_SERVERS_OWN_HEADERS = ("content-length", "transfer-encoding", "x-call-id")


def raw_path(scope: Scope) -> str:
    """The whole path, percent-encoded as it was sent."""
    raw: bytes | None = scope.get("raw_path")
    return quote(scope["path"]) if raw is None else header_text(raw.partition(b"?")[0])


async def identified(identify: Identify, request: Request) -> Caller:
    found = identify(request)
    if isinstance(found, Caller) and not isinstance(found.scopes, str):
        return traced_by_headers(found, request.scope["headers"])
    identity = found if found is None or isinstance(found, (tuple, list)) else await found
    if identity is None:
        raise Problem("unauthenticated")
    caller = Caller(*identity)
    if isinstance(caller.scopes, str):
        caller = caller._replace(scopes=caller.scopes.split())
    return traced_by_headers(caller, request.scope["headers"])


def problem_response(problem: Problem, call_id: str) -> Response:
    content = dumps(problem.document(call_id)).encode(errors="replace")
    headers = {**problem.headers, CALL_ID_HEADER: call_id}
    return Response(content, problem.status, headers, problems.MEDIA_TYPE)


def answer_response(answer: Answer, operation: Operation | None = None) -> Response:
    reply = answer.reply
    if reply is None:
        return problem_response(answer.problem or Problem("handler_failed"), answer.call_id)
    response = Response(reply.content, reply.status)
    lines = response.raw_headers
    lines.append((b"x-call-id", answer.call_id.encode()))
    if reply.media_type:
        lines.append((b"content-type", header_bytes(reply.media_type)))
    if reply.headers and operation and (declared := operation.response_for(reply.status)):
        for header in declared.headers:
            name = header.name.lower()
            if header.name in reply.headers and name not in _SERVERS_OWN_HEADERS:
                value = reply.headers[header.name]
                # Cookies are the one list that commas cannot join.
                for line in value if name == "set-cookie" and type(value) is list else [value]:
                    lines.append((name.encode(), header_bytes(header_value(header, line))))
    return response


class Endpoint:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.paths = PathTable(service.contract.operations.values())
        self._readers: dict[Operation, RequestReader] = {}

    async def respond(
        self, request: Request, path: str, identify: Identify, read_only: bool = False
    ) -> Response:
        """`path` is the percent-encoded part that the spec describes."""
        return answer_response(*await self.answer(request, path, identify, read_only))

    async def answer(
        self, request: Request, path: str, identify: Identify, read_only: bool = False
    ) -> tuple[Answer, Operation | None]:
        caller = None
        try:
            caller = await identified(identify, request)
            operation, segments = self.paths.find(request.method, path)
        except Problem as problem:
            caller = caller or traced_by_headers(ANONYMOUS, request.scope["headers"])
            return await self.service.refuse(problem, caller, read_only=read_only), None
        if operation not in self._readers:
            self._readers[operation] = RequestReader(self.service.contract, operation)
        reader = self._readers[operation]
        answer = await self.service.call(
            operation, caller, lambda: reader.read(request, segments), read_only
        )
        return answer, operation


class RequestReader:
    def __init__(self, contract: Contract, operation: Operation) -> None:
        self._contract = contract
        self._operation = operation
        self._path, self._query, self._headers, self._cookies = (
            ParametersDecoder(contract, declared, "request") if declared else None
            for declared in map(operation.parameters_in, LOCATIONS)
        )
        offered = operation.success_media_types
        self._has_choice = len(offered) > 1 or "*" in "".join(offered)
        self._needs_query = any(
            parameter.required for parameter in operation.parameters_in("query")
        )

    async def read(self, request: Request, segments: Mapping[str, str]) -> Arguments:
        arguments, scope = Arguments(), request.scope
        if self._path:
            arguments.path = self._path.from_path(segments)
        if self._query and (scope["query_string"] or self._needs_query):
            query = header_text(scope["query_string"]).replace("+", "%20")
            arguments.query = self._query.from_pairs(split_pairs(query, "&"))
        if self._headers:
            arguments.headers = self._headers.from_headers(scope["headers"])
        if self._cookies:
            lines = b";".join(line for name, line in scope["headers"] if name == b"cookie")
            pairs = split_pairs(header_text(lines), ";")
            unquoted = {name: [_unquoted(pair) for pair in pairs[name]] for name in pairs}
            arguments.cookies = self._cookies.from_pairs(unquoted)
        if self._has_choice:
            lines = b",".join(line for name, line in scope["headers"] if name == b"accept")
            arguments.accept = lines.decode("latin-1")
        if self._operation.body:
            await self._read_body(request, arguments)
        return arguments

    async def _read_body(self, request: Request, arguments: Arguments) -> None:
        operation, limits = self._operation, self._contract.limits
        headers = dict(request.scope["headers"])
        media_type = headers.get(b"content-type", b"").decode("latin-1")
        content = await read_limited(request, limits.body_bytes)
        if content is None:
            raise too_large(self._contract)
        stated = media_type or "application/octet-stream"
        media = find_media(operation.body_content, stated)
        if not content and (media is None or not codec_for(media).may_be_empty or not media_type):
            return
        if media is None:
            raise unsupported_media_type(operation)
        if headers.get(b"content-encoding", b"identity").lower() != b"identity":
            raise Problem("unsupported_media_type", "Send the body without a Content-Encoding.")
        try:
            arguments.body = codec_for(media, stated).decode(content, limits)
        except MalformedJsonError as error:
            raise Problem("malformed_request", f"The body cannot be read: {error}.") from None
        arguments.media_type = stated
        if isinstance(arguments.body, bytes):
            arguments.form = read_form(self._contract, operation, arguments)


async def read_limited(request: Request, limit: int) -> bytes | None:
    """The body, or None as soon as it is known to have more than `limit` bytes."""
    announced = dict(request.scope["headers"]).get(b"content-length", b"")
    if announced.isdigit() and (len(announced) > 20 or int(announced) > limit):
        return None
    # A dependency of the app may have read the body already.
    chunks = [request._body] if hasattr(request, "_body") else []
    size, is_complete = sum(map(len, chunks)), bool(chunks)
    while size <= limit and not is_complete:
        message = await request.receive()
        if message["type"] != "http.request":
            raise Problem("malformed_request", "The body ended early.")
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        is_complete = not message.get("more_body")
    return b"".join(chunks) if size <= limit else None


def _unquoted(cookie: str) -> str:
    return cookie[1:-1] if len(cookie) > 1 and cookie[0] == cookie[-1] == '"' else cookie
