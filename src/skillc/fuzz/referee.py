"""What the contract alone says of a request as it was sent, with no generated code involved."""

import asyncio
from dataclasses import replace

from starlette.requests import Request
from starlette.types import Message

from skillc.contract.model import Contract, Operation
from skillc.effects.resources import Resources
from skillc.runtime.caller import Caller
from skillc.runtime.calls import Call
from skillc.runtime.http import Endpoint
from skillc.runtime.service import Service
from skillc.wire.client import EncodedRequest
from skillc.wire.messages import Arguments, Reply
from skillc.wire.problems import Problem


async def _accept(operation: Operation, call: Call, arguments: Arguments) -> Reply:
    raise Problem("not_implemented")


class Referee:
    def __init__(self, contract: Contract) -> None:
        service = Service(contract, _accept, resources=Resources.scratch(contract))
        service.guards = None
        self._endpoint = Endpoint(service)

    def addressee(self, request: EncodedRequest) -> Operation | None:
        """A generated path value can lead to another operation than it was meant for."""
        try:
            return self._endpoint.paths.find(request.method, request.target.partition("?")[0])[0]
        except Problem:
            return None

    def is_on_path_of(self, operation: Operation, request: EncodedRequest) -> bool:
        return self.addressee(replace(request, method=operation.method)) is operation

    def refusal(self, request: EncodedRequest) -> Problem | None:
        """Why the request must be refused, if it must."""
        path, _, query = request.target.partition("?")
        headers = [
            (name.lower().encode(), text.strip(" \t").encode("latin-1"))
            for name, text in request.headers.items()
        ]
        scope = {"method": request.method, "query_string": query.encode(), "headers": headers}

        async def receive() -> Message:
            return {"type": "http.request", "body": request.body or b""}

        received = Request(scope | {"type": "http"}, receive)
        answer, _ = asyncio.run(self._endpoint.answer(received, path, lambda _: Caller("", None)))
        return answer.problem if answer.problem and answer.problem.status < 500 else None
