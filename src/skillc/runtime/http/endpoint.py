"""Turns HTTP requests into calls of a Service, and its answers into HTTP responses."""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeAlias
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Scope

from skillc.core.contract.model import LOCATIONS, Contract, Operation
from skillc.core.jsonvalue import ABSENT, MalformedJsonError, dumps, quick_loads
from skillc.core.schema.validator import validator_for
from skillc.core.wire import problems
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.decoding import ParametersDecoder, header_text, split_pairs
from skillc.core.wire.encoding import header_value
from skillc.core.wire.media import find_media, is_plain_json, offers_a_choice
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.offload import LARGE_BYTES, offload_if_slow
from skillc.core.wire.paths import Found, PathTable
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import (
    UNDECLARED_BODY,
    read_form,
    too_large,
    undeclared_parameter,
    unsupported_media_type,
    validation_failed,
)
from skillc.runtime.caller import ANONYMOUS, Caller
from skillc.runtime.pipeline.calls import Answer, Run
from skillc.runtime.pipeline.service import Service
from skillc.runtime.tracing.context import traced_by_headers

Identity: TypeAlias = (
    Caller
    | tuple[str, Collection[str] | None]
    | tuple[str, Collection[str] | None, Mapping[str, Any]]
    | None
)
Identify: TypeAlias = Callable[[Request], Identity | Awaitable[Identity]]
"""Returns a request's user, scopes and optional claims, or None without valid credentials."""

SKILL_PATH = re.compile(r"/skills/([^/]+)(/.*)?")
CALL_ID_HEADER = "X-Call-Id"
APP_QUERY_NAMES = "skillc.app_query_names"
"""The key in a request's scope for the query parameters that the app's dependencies read."""
_SERVERS_OWN_HEADERS = ("content-length", "transfer-encoding", "x-call-id")


def raw_path(scope: Scope) -> str:
    """Returns the whole path, percent-encoded as it was sent."""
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


class _ReplyResponse(Response):
    """Skips Starlette's constructor, which costs as much as validating a small reply."""

    background = None

    def __init__(self, reply: Reply, call_id: str) -> None:
        self.status_code, self.body = reply.status, reply.content
        self.raw_headers = [(b"x-call-id", call_id.encode())]
        if reply.status not in (204, 304):
            self.raw_headers.append((b"content-length", b"%d" % len(reply.content)))


def answer_response(answer: Answer, operation: Operation | None = None) -> Response:
    reply = answer.reply
    if reply is None:
        return problem_response(answer.problem or Problem("handler_failed"), answer.call_id)
    response = _ReplyResponse(reply, answer.call_id)
    lines = response.raw_headers
    if reply.media_type:
        lines.append((b"content-type", reply.media_type.encode()))
    if reply.headers and operation and (declared := operation.response_for(reply.status)):
        for header in declared.headers:
            name = header.name.lower()
            if header.name in reply.headers and name not in _SERVERS_OWN_HEADERS:
                value = reply.headers[header.name]
                # Cookies are the one list that commas cannot join.
                for line in value if name == "set-cookie" and type(value) is list else [value]:
                    lines.append((name.encode(), header_value(header, line).encode()))
    return response


class Endpoint:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.paths = PathTable(service.contract.operations.values())
        self._readers: dict[Operation, RequestReader] = {}

    async def answer(
        self, request: Request, path: str | Found, identify: Identify, execute: Run | None = None
    ) -> tuple[Answer, Operation | None]:
        """Identifies the caller and makes the call. `path` is percent-encoded, without prefix."""
        try:
            caller = await identified(identify, request)
        except Problem as problem:
            caller = traced_by_headers(ANONYMOUS, request.scope["headers"])
            return await self.service.refuse(problem, caller), None
        answer, operation = self.call(request, path, caller, execute=execute)
        return await answer, operation

    def call(
        self,
        request: Request,
        path: str | Found,
        caller: Caller,
        read_only: bool = False,
        execute: Run | None = None,
    ) -> tuple[Awaitable[Answer], Operation | None]:
        """Starts the call for a known caller. A coroutine here would slow down every await."""
        try:
            found = self.paths.find(request.method, path) if isinstance(path, str) else path
        except Problem as problem:
            return self.service.refuse(problem, caller, read_only=read_only), None
        operation, segments = found
        if operation not in self._readers:
            self._readers[operation] = RequestReader(self.service.contract, operation)
        read = partial(self._readers[operation].read, request, segments)
        if execute:
            return self.service.call_with(execute, operation, caller, read, read_only), operation
        return self.service.call(operation, caller, read, read_only), operation


class RequestReader:
    def __init__(self, contract: Contract, operation: Operation) -> None:
        self._contract = contract
        self._operation = operation
        self._path, self._query, self._headers, self._cookies = (
            ParametersDecoder(contract, declared, "request") if declared else None
            for declared in map(operation.parameters_in, LOCATIONS)
        )
        self._credentials = contract.document["x-skill"].get("query_credentials", ())
        self._json_types = {
            media.media_type for media in filter(is_plain_json, operation.body_content)
        }
        self._has_choice = offers_a_choice(operation)
        # Decoding text validates it, where a schema allows several readings.
        texts = [media.schema for media in operation.body_content if not is_plain_json(media)]
        texts += (parameter.schema for parameter in operation.parameters)
        self._may_backtrack = any(validator_for(text, "request").may_backtrack for text in texts)
        self._needs_query = any(
            parameter.required for parameter in operation.parameters_in("query")
        )

    async def read(self, request: Request, segments: Mapping[str, str]) -> Arguments:
        arguments, scope = Arguments(), request.scope
        if self._contract.strict:
            if scope["query_string"]:
                self._refuse_undeclared_query(scope)
            # Some clients send an empty object with every POST.
            if not self._operation.body and await read_limited(request, 2) not in (b"", b"{}"):
                raise validation_failed(self._contract, [UNDECLARED_BODY])
        if self._may_backtrack:
            decode = partial(self._decode_parameters, scope, segments, arguments)
            await offload_if_slow(self._contract, decode)
        elif self._operation.parameters:
            self._decode_parameters(scope, segments, arguments)
        if self._has_choice:
            lines = b",".join(line for name, line in scope["headers"] if name == b"accept")
            arguments.accept = lines.decode("latin-1")
        if self._operation.body:
            headers = dict(scope["headers"])
            content = await read_limited(request, self._contract.limits.body_bytes, headers)
            if content is None:
                raise too_large(self._contract)
            arguments.is_large = len(content) > LARGE_BYTES
            if arguments.is_large or self._may_backtrack:
                decode = partial(self._decode_body, content, headers, arguments)
                await offload_if_slow(self._contract, decode, arguments.is_large)
            else:
                self._decode_body(content, headers, arguments)
        return arguments

    def _refuse_undeclared_query(self, scope: Scope) -> None:
        """Ignoring `?dry_run=true` or a misspelt filter would do what the caller did not ask."""
        pairs = _query_pairs(scope)
        unread = self._query.undeclared(pairs) if self._query else list(pairs)
        others = {*self._credentials, *scope.get(APP_QUERY_NAMES, ())}
        known = (self._query.names if self._query else set()).difference(unread)
        refused = [name for name in unread if name not in others][: self._contract.limits.errors]
        if refused:
            issues = [undeclared_parameter("query", name, known) for name in refused]
            raise validation_failed(self._contract, issues)

    def _decode_parameters(
        self, scope: Scope, segments: Mapping[str, str], arguments: Arguments
    ) -> None:
        if self._path:
            arguments.path = self._path.from_path(segments)
        if self._query and (scope["query_string"] or self._needs_query):
            arguments.query = self._query.from_pairs(_query_pairs(scope))
        if self._headers:
            arguments.headers = self._headers.from_headers(scope["headers"])
        if self._cookies:
            lines = b";".join(line for name, line in scope["headers"] if name == b"cookie")
            pairs = split_pairs(header_text(lines), ";")
            unquoted = {name: [_unquoted(pair) for pair in pairs[name]] for name in pairs}
            arguments.cookies = self._cookies.from_pairs(unquoted)

    def _decode_body(
        self, content: bytes, headers: Mapping[bytes, bytes], arguments: Arguments
    ) -> None:
        operation, limits = self._operation, self._contract.limits
        media_type = header_text(headers.get(b"content-type", b""))
        if media_type in self._json_types and b"content-encoding" not in headers:
            arguments.body, is_short = quick_loads(content, limits.depth, limits.number_digits)
            if arguments.body is not ABSENT:
                arguments.media_type = media_type
                arguments.short_json = content if is_short else None
                return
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


async def read_limited(
    request: Request, limit: int, headers: Mapping[bytes, bytes] | None = None
) -> bytes | None:
    """Returns the body, or None as soon as it is known to have more than `limit` bytes."""
    announced = (headers or dict(request.scope["headers"])).get(b"content-length", b"")
    if announced.isdigit() and (len(announced) > 20 or int(announced) > limit):
        return None
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                return None
            if chunk:
                chunks.append(chunk)
    except ClientDisconnect:
        raise Problem("malformed_request", "The body ended early.") from None
    return b"".join(chunks)


def _query_pairs(scope: Scope) -> dict[str, list[str]]:
    return split_pairs(header_text(scope["query_string"]).replace("+", "%20"), "&")


def _unquoted(cookie: str) -> str:
    return cookie[1:-1] if len(cookie) > 1 and cookie[0] == cookie[-1] == '"' else cookie
