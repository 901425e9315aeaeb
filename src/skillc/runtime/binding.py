"""Connects plain arguments and replies to a typed handler."""

import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from skillc.contract.model import LOCATIONS, Contract, Operation
from skillc.jsonvalue import ABSENT, Json, MalformedJsonError, ensure_plain
from skillc.runtime.calls import Call, as_problem
from skillc.runtime.context import BaseContext
from skillc.runtime.plain import to_plain
from skillc.runtime.published import Published
from skillc.runtime.scalars import InvalidValue
from skillc.runtime.typed import Read, readers_by_type
from skillc.schema.issues import ValidationIssue
from skillc.wire.forms import without_files
from skillc.wire.media import accepted_media_type
from skillc.wire.messages import Arguments, Reply, StyleError
from skillc.wire.problems import Problem
from skillc.wire.validation import read_form, run_validated, validation_failed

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
        self._readers: dict[str, dict[str, Mapping[type, Read]]] = {}

    @property
    def contract(self) -> Contract:
        return self._published.contract

    @property
    def folder(self) -> Path:
        return self._published.folder

    def context(self, call: Call) -> BaseContext:
        return self._context(
            user_id=call.user_id,
            call_id=call.call_id,
            read_only=call.read_only,
            settings=call.settings,
            effects=call.effects,
        )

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
        self._ensure_plain(arguments)
        run = partial(self._run, handlers, operation, ctx)
        return await run_validated(self.contract, operation, arguments, run)

    async def invoke(
        self, handlers: object, operation: Operation, call: Call, arguments: Arguments
    ) -> Reply:
        """Runs the handler on valid arguments, and does not validate its reply. Raises Problem."""
        return await self._run(handlers, operation, self.context(call), arguments)

    async def _run(
        self, handlers: object, operation: Operation, ctx: BaseContext, arguments: Arguments
    ) -> Reply:
        request = self._request(operation, arguments)
        handler = getattr(handlers, operation.name, None)
        if handler is None:
            raise Problem("not_implemented")
        try:
            returned = await handler(request, ctx)
        except (Exception, SystemExit) as error:
            raise as_problem(error) from error
        try:
            return self._reply(operation, returned)
        except ValueError as error:
            cause = error if isinstance(error, MalformedJsonError) else "a number is too long"
            issue = ValidationIssue(("body",), "json", f"is not JSON: {cause}")
            raise Problem("invalid_response", issues=[issue]) from None

    def _ensure_plain(self, arguments: Arguments) -> None:
        limits = self.contract.limits
        values = [
            part
            for location in LOCATIONS
            for item in arguments.at(location).items()
            for part in item
        ]
        values = [value for value in values if not isinstance(value, StyleError)]
        if arguments.body is not ABSENT and not isinstance(arguments.body, bytes):
            values.append(without_files(arguments.body))
        try:
            ensure_plain(values, depth=limits.depth + 1, digits=limits.number_digits)
        except MalformedJsonError as error:
            raise Problem("malformed_request", f"The arguments cannot be read: {error}.") from None

    def _request(self, operation: Operation, arguments: Arguments) -> object:
        request_class = self._requests[operation.name]
        if operation.name not in self._readers:
            declared = inspect.get_annotations(request_class, eval_str=True)
            self._readers[operation.name] = {
                k: readers_by_type(hint) for k, hint in declared.items()
            }
        parts: dict[str, Any] = {}
        for name, readers in self._readers[operation.name].items():
            if name == "accept":
                parts[name] = accepted_media_type(operation, arguments.accept)
                continue
            is_form = name == "form"
            value = (
                read_form(self.contract, operation, arguments)
                if is_form
                else getattr(arguments, name)
            )
            try:
                if type(value) in readers:
                    value = readers[type(value)](value)
            except InvalidValue as error:
                issues = [issue.below("body" if is_form else name) for issue in error.issues]
                raise validation_failed(self.contract, issues) from None
            parts[name] = None if value is ABSENT else value
        return request_class(**parts)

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


def _body(body: object, depth: int) -> Json:
    return bytes(body) if isinstance(body, (bytes, bytearray)) else to_plain(body, depth)
