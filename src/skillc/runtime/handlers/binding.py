"""Connects plain arguments and replies to a typed handler."""

import inspect
from collections.abc import Awaitable, Mapping
from functools import cached_property, partial
from pathlib import Path

from skillc.core.contract.model import LOCATIONS, Contract, Operation
from skillc.core.jsonvalue import ABSENT, Json, MalformedJsonError, ensure_plain
from skillc.core.schema.issues import ValidationIssue
from skillc.core.wire.media import accepted_media_type, offers_a_choice
from skillc.core.wire.messages import Arguments, Reply, StyleError
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import json_in_body, read_form, run_validated, validation_failed
from skillc.runtime.handlers.context import BaseContext
from skillc.runtime.models.base import Fields
from skillc.runtime.models.plain import to_plain
from skillc.runtime.models.published import Published
from skillc.runtime.models.scalars import InvalidValue
from skillc.runtime.models.typed import readers_by_type
from skillc.runtime.pipeline.calls import Call, as_problem

Parameters = Mapping[str, Json] | None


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
    """A skill's generated types, by operation."""

    def __init__(
        self, published: Published, context: type[BaseContext], requests: Mapping[str, type]
    ) -> None:
        self._published = published
        self._context = context
        self._requests = requests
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
        """What a wrapper does: validate, call the handler, validate. Raises Problem."""
        operation = self.contract.operations[name]
        arguments = Arguments(
            body,
            dict(path or ()),
            dict(query or ()),
            dict(headers or ()),
            dict(cookies or ()),
            media_type,
        )
        for key in [key for key in arguments.headers if str(key).lower() == "accept"]:
            arguments.accept = str(arguments.headers.pop(key))
        self._ensure_plain(operation, arguments)
        run = partial(self._run, handlers, operation, ctx)
        return await run_validated(self.contract, operation, arguments, run)

    def invoke(
        self, handlers: object, operation: Operation, call: Call, arguments: Arguments
    ) -> Awaitable[Reply]:
        """Runs the handler on valid arguments, and does not validate its reply. Raises Problem."""
        return self._run(handlers, operation, self.context(call), arguments)

    async def _run(
        self, handlers: object, operation: Operation, ctx: BaseContext, arguments: Arguments
    ) -> Reply:
        request = self._builder(operation).build(arguments)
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
            cause = error if isinstance(error, MalformedJsonError) else "a number is too long"
            issue = ValidationIssue(("body",), "json", f"is not JSON: {cause}")
            raise Problem("invalid_response", issues=[issue]) from None
        # Both are cached properties, so they are stored once the handler has read them.
        reply.used_claims = "claims" in vars(ctx) or "scopes" in vars(ctx)
        return reply

    def _ensure_plain(self, operation: Operation, arguments: Arguments) -> None:
        limits = self.contract.limits
        values = [
            part
            for location in LOCATIONS
            for item in arguments.at(location).items()
            for part in item
        ]
        values = [value for value in values if not isinstance(value, StyleError)]
        values.append(json_in_body(operation, arguments))
        try:
            ensure_plain(values, depth=limits.depth + 1, digits=limits.number_digits)
        except MalformedJsonError as error:
            raise Problem("malformed_request", f"The arguments cannot be read: {error}.") from None

    def _builder(self, operation: Operation) -> "_RequestBuilder":
        if operation not in self._builders:
            request_class = self._requests[operation.name]
            self._builders[operation] = _RequestBuilder(self.contract, operation, request_class)
        return self._builders[operation]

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
