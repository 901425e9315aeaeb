"""Checks a request and its answer, as they were sent, against the contract.

skillc only decodes the bytes. The values are checked by an independent validator, and neither
generated code nor the fast path is involved.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from starlette.requests import Request
from starlette.types import Message

from skillc.checks.fuzz.independent import IndependentValidator
from skillc.core.contract.model import Contract, Operation
from skillc.core.contract.reader import read_contract
from skillc.core.wire.client import EncodedRequest, decode_reply
from skillc.core.wire.paths import PathTable
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import check_arguments, check_reply
from skillc.runtime.http.endpoint import RequestReader


class Referee:
    def __init__(self, contract: Contract) -> None:
        self._paths = PathTable(contract.operations.values())
        # A copy, since a scratch server in this process validates with the original.
        self._own = read_contract(contract.document)
        self._own.schemas.validator_class = IndependentValidator
        self._readers = {
            name: RequestReader(self._own, operation)
            for name, operation in self._own.operations.items()
        }

    def addressee(self, request: EncodedRequest) -> Operation | None:
        """The operation that the request reaches. A generated path may lead to another one."""
        try:
            return self._paths.find(request.method, request.target.partition("?")[0])[0]
        except Problem:
            return None

    def is_on_path_of(self, operation: Operation, request: EncodedRequest) -> bool:
        return self.addressee(replace(request, method=operation.method)) is operation

    def methods(self, request: EncodedRequest) -> set[str]:
        """The methods that the spec declares for the request's path."""
        found = self._paths.match(request.target.partition("?")[0])
        return set(found[0].operations) if found else set()

    def refusal(self, request: EncodedRequest) -> Problem | None:
        """Returns why the request must be refused, or None if it is valid."""
        path, _, query = request.target.partition("?")
        headers = [
            (name.lower().encode(), text.strip(" \t").encode("latin-1"))
            for name, text in request.headers.items()
        ]
        scope = {"method": request.method, "query_string": query.encode(), "headers": headers}

        async def receive() -> Message:
            return {"type": "http.request", "body": request.body or b""}

        received = Request(scope | {"type": "http"}, receive)
        try:
            operation, segments = self._paths.find(request.method, path)
            arguments = asyncio.run(self._readers[operation.name].read(received, segments))
            check_arguments(self._own, self._own.operations[operation.name], arguments)
        except Problem as problem:
            return problem
        return None

    def misfit(
        self, operation: Operation, status: int, headers: Mapping[str, str], body: bytes
    ) -> Problem | None:
        """Returns why the answer does not fit the spec, or None if it fits."""
        own = self._own.operations[operation.name]
        try:
            check_reply(self._own, own, decode_reply(self._own, own, status, headers, body))
        except Problem as problem:
            return problem
        return None
