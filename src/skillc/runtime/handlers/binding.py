"""Builds a handler's typed request, calls the handler, and makes its answer plain JSON."""

import inspect
from collections.abc import Awaitable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from skillc.core.contract.model import LOCATIONS, Contract, Operation
from skillc.core.jsonvalue import ABSENT, Json, MalformedJsonError, ensure_plain
from skillc.core.schema.issues import ValidationIssue
from skillc.core.wire.media import accepted_media_type, offers_a_choice
from skillc.core.wire.messages import Arguments, Reply, StyleError
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import (
    json_in_body,
    read_form,
    validate_arguments,
    validate_reply,
    validation_failed,
)
from skillc.runtime.handlers.context import BaseContext
from skillc.runtime.handlers.transactions import is_in_transaction
from skillc.runtime.models.base import Fields
from skillc.runtime.models.members import sent_values
from skillc.runtime.models.plain import to_plain, to_plain_form
from skillc.runtime.models.published import Published
from skillc.runtime.models.scalars import InvalidValue
from skillc.runtime.models.typed import read_as, readers_by_type
from skillc.runtime.pipeline.calls import Call, as_problem

Parameters = Mapping[str, Json] | None
"""The `wrappers.py` in a stored bundle imports this name."""


class BaseResponse:
    """An answer with its status, headers or media type given explicitly."""

    def __init__(
        self,
        status: int,
        body: object = None,
        headers: object = None,
        media_type: str | None = None,
    ) -> None:
        self.status = status
        self.body = body
        self.headers = headers
        self.media_type = media_type


class Skill:
    """A skill's contract and generated types. Each `operations.py` makes one, named `SKILL`."""

    def __init__(
        self, published: Published, context: type[BaseContext], requests: Mapping[str, type]
    ) -> None:
        self._published = published
        self._context = context
        self._requests = requests
        context._skill = self
        self._builders: dict[Operation, _RequestBuilder] = {}

    @property
    def contract(self) -> Contract:
        return self._published.contract

    @property
    def folder(self) -> Path:
        return self._published.folder

    @cached_property
    def _every_scope(self) -> frozenset[str]:
        operations = self.contract.operations.values()
        return frozenset().union(*(held for operation in operations for held in operation.scopes))

    def context(self, call: Call) -> BaseContext:
        ctx = self._context(
            user_id=call.user_id,
            call_id=call.call_id,
            read_only=call.read_only,
            settings=call.settings,
            effects=call.effects,
            scopes=self._every_scope if call.scopes is None else call.scopes,
            claims=call.claims,
        )
        if call.pinned:
            ctx._started, ctx._uuid_seed = call.pinned
        return ctx

    def start_call(self, name: str, ctx: BaseContext) -> "WrapperCall":
        return WrapperCall(self, self.contract.operations[name], ctx)

    async def call(
        self,
        name: str,
        handlers: object,
        ctx: BaseContext,
        body: Json,
        path: Parameters,
        query: Parameters,
        headers: Parameters,
        cookies: Parameters,
        media_type: str | None,
    ) -> Reply:
        """The `wrappers.py` in a stored bundle calls this, so it must stay as it is."""
        call = self.start_call(name, ctx)
        request = await call.validate_request(
            body=body,
            path=path,
            query=query,
            headers=headers,
            cookies=cookies,
            media_type=media_type,
        )
        return await call.validate_reply(await call.run_handler(handlers, request), {})

    async def invoke(
        self, handlers: object, operation: Operation, call: Call, arguments: Arguments
    ) -> Reply:
        """Runs the handler on valid arguments, and does not validate its reply. Raises Problem."""
        request = self.build_request(operation, arguments)
        return await self.run_handler(handlers, operation, request, self.context(call))

    def build_request(self, operation: Operation, arguments: Arguments) -> object:
        """Returns the handler's typed request for valid arguments."""
        if operation not in self._builders:
            request_class = self._requests[operation.name]
            self._builders[operation] = _RequestBuilder(self.contract, operation, request_class)
        return self._builders[operation].build(arguments)

    async def run_handler(
        self, handlers: object, operation: Operation, request: object, ctx: BaseContext
    ) -> Reply:
        """Returns the handler's answer as plain JSON. Its exceptions become Problems."""
        handler = getattr(handlers, operation.name, None)
        if handler is None:
            raise Problem("not_implemented")
        try:
            returned = await handler(request, ctx)
        except (Exception, SystemExit) as error:
            raise as_problem(error) from error
        try:
            reply = self._reply(operation, returned)
        except ValueError as error:
            issue = ValidationIssue(("body",), "json", f"is not JSON: {_cause(error)}")
            raise Problem("invalid_response", issues=[issue]) from None
        # Both are cached properties, so they are stored once the handler has read them.
        reply.used_claims = "claims" in vars(ctx) or "scopes" in vars(ctx)
        return reply

    def _reply(self, operation: Operation, returned: object) -> Reply:
        depth = self.contract.limits.depth
        if not isinstance(returned, BaseResponse):
            status = operation.success.status if operation.success else ""
            return Reply(int(status) if status.isdigit() else 200, _body(returned, depth))
        headers = to_plain(returned.headers, depth) if returned.headers else {}
        if not isinstance(headers, dict) or not isinstance(returned.media_type, str | None):
            raise MalformedJsonError("its headers are no mapping, or its media type is no string")
        return Reply(
            to_plain(returned.status, 0),
            _body(returned.body, depth),
            {name: value for name, value in headers.items() if value is not None},
            returned.media_type,
        )


class WrapperCall:
    """The three steps that a generated wrapper takes. Each of them can raise Problem."""

    def __init__(self, skill: Skill, operation: Operation, ctx: BaseContext) -> None:
        self._skill, self._operation, self._ctx = skill, operation, ctx
        self._contract = skill.contract
        self._arguments: Arguments

    async def validate_request(self, **given: Any) -> object:
        """Returns the handler's request. `given` has fields of `Arguments`, typed or plain."""
        received, self._ctx._received = self._ctx._received, None
        # A request that was decoded and passed on unchanged is plain JSON already.
        arguments = received[1] if received and received[0] == given else self._as_plain(given)
        self._arguments = await validate_arguments(self._contract, self._operation, arguments)
        return self._skill.build_request(self._operation, self._arguments)

    def run_handler(self, handlers: object, request: object) -> Awaitable[Reply]:
        """Calls the operation's function in `handlers`."""
        if self._ctx._run_call is None:
            return self._skill.run_handler(handlers, self._operation, request, self._ctx)
        if is_in_transaction():
            raise RuntimeError(
                "a wrapper's call cannot be part of a transaction; "
                "call it outside `async with ctx.db.transaction()`"
            )
        run = partial(self._skill.run_handler, handlers, self._operation, request)
        return self._ctx._run_call(self._operation, self._arguments, run)

    async def validate_reply(self, reply: Reply, body_types: Mapping[str, object]) -> Reply:
        """Returns the encoded reply. `body_types` is for `Reply.parsed`, by response."""
        operation = self._operation
        reply = await validate_reply(self._contract, operation, reply, self._arguments.accept)
        reply.parse = partial(_parse_body, operation, reply.status, body_types)
        return reply

    def _as_plain(self, given: Mapping[str, Any]) -> Arguments:
        limits, body = self._contract.limits, given.get("body", ABSENT)
        arguments = Arguments(body, media_type=given.get("media_type"))
        arguments.accept = given.get("accept") or ""
        ensure = partial(ensure_plain, depth=limits.depth, digits=limits.number_digits)
        try:
            if body is not ABSENT and not isinstance(body, bytes):
                arguments.body = to_plain_form(body, limits.depth)
            ensure(json_in_body(self._operation, arguments))
            for location in LOCATIONS:
                values = given.get(location) or {}
                values = sent_values(values) if isinstance(values, Fields) else dict(values)
                for name, value in values.items():
                    ensure(name)
                    if not isinstance(value, StyleError):
                        ensure(value := to_plain(value, limits.depth))
                    if location == "headers" and str(name).lower() == "accept":
                        arguments.accept = str(value)
                    else:
                        arguments.at(location)[name] = value
        except ValueError as error:
            raise Problem(
                "malformed_request", f"The arguments cannot be read: {_cause(error)}."
            ) from None
        return arguments


def _parse_body(
    operation: Operation, status: int, body_types: Mapping[str, object], body: Json
) -> object:
    response = operation.response_for(status)
    return read_as(body_types.get(response.status, Any) if response else Any, body)


def _cause(error: ValueError) -> str:
    """Python's own ValueError comes from a number with too many digits."""
    return str(error) if isinstance(error, MalformedJsonError) else "a number is too long"


class _RequestBuilder:
    """Makes one operation's request objects."""

    def __init__(self, contract: Contract, operation: Operation, request_class: type) -> None:
        self._contract, self._operation, self._class = contract, operation, request_class
        self._hints = inspect.get_annotations(request_class, eval_str=True)
        # These are the same for every call, and a `Fields` without fields cannot be changed.
        self._fixed: dict[str, object] = {
            name: Fields() for name, hint in self._hints.items() if hint is Fields
        }
        if self._hints.get("form", ABSENT) is None:
            self._fixed["form"] = None
        if "accept" in self._hints and not offers_a_choice(operation):
            self._fixed["accept"] = accepted_media_type(operation, "")
        self._readers = [
            (name, readers_by_type(hint))
            for name, hint in self._hints.items()
            if name not in self._fixed
        ]

    def build(self, arguments: Arguments) -> object:
        parts = self._fixed.copy()
        for name, readers in self._readers:
            value = getattr(arguments, name)
            if name == "accept":
                value = accepted_media_type(self._operation, value)
            elif name == "form":
                value = read_form(self._contract, self._operation, arguments)
            try:
                if type(value) in readers:
                    value = readers[type(value)](value)
            except InvalidValue as error:
                issues = [issue.below("body" if name == "form" else name) for issue in error.issues]
                raise validation_failed(self._contract, issues) from None
            parts[name] = None if value is ABSENT else value
        return self._class(**parts)


def _body(body: object, depth: int) -> Json:
    return bytes(body) if isinstance(body, (bytes, bytearray)) else to_plain(body, depth)
