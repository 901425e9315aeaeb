"""The client's side of HTTP: builds a request from arguments, and reads the response."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, unquote

from skillc.core.contract.model import Api, Operation, ParameterLocation
from skillc.core.jsonvalue import ABSENT, MalformedJsonError
from skillc.core.schema.issues import ValidationIssue
from skillc.core.wire.codecs import codec_for, codec_named
from skillc.core.wire.decoding import ParametersDecoder
from skillc.core.wire.encoding import form_pairs, header_value, path_value
from skillc.core.wire.media import default_media_type, find_media
from skillc.core.wire.messages import STATUSES_WITHOUT_BODY, Arguments, Reply, StyleError
from skillc.core.wire.paths import PLACEHOLDER
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import UNSENDABLE, is_sendable


@dataclass(frozen=True)
class EncodedRequest:
    method: str
    target: str
    """The percent-encoded path and query."""
    headers: dict[str, str]
    """Each character stands for one byte, as in Latin-1."""
    body: bytes | None


def encode_request(
    operation: Operation, arguments: Arguments, *, to_upstream: bool = False
) -> EncodedRequest:
    """Does not validate the arguments, but raises Problem for a value that HTTP cannot carry.

    A vendor's path key may end in a query or a fragment. A skill serves its whole key as a path.
    """
    headers = {}
    for parameter in operation.parameters_in("headers"):
        if parameter.name in arguments.headers:
            text = header_value(parameter, arguments.headers[parameter.name])
            if not is_sendable(text):
                raise _unsendable("headers", parameter.name, UNSENDABLE)
            headers[parameter.name] = text.encode().decode("latin-1")
    if cookies := _pairs(operation, arguments, "cookies"):
        headers["Cookie"] = "; ".join(cookies)
    body = None
    if arguments.body is not ABSENT and operation.body:
        content = operation.body.content
        media_type = arguments.media_type or default_media_type(content, arguments.body)
        media = find_media(content, media_type)
        codec = codec_for(media, media_type) if media else codec_named(media_type)
        try:
            body, headers["Content-Type"] = codec.encode(arguments.body, media_type)
        except StyleError as error:
            issue = ValidationIssue(("body",), "style", str(error))
            raise Problem("validation_failed", issues=[issue]) from None
    path, fixed = operation.path, ""
    if to_upstream:
        path, _, fixed = path.partition("#")[0].partition("?")
    query = _query(_filled(fixed, operation, arguments), _pairs(operation, arguments, "query"))
    target = _filled(path, operation, arguments) + (f"?{query}" if query else "")
    return EncodedRequest(operation.method, target, headers, body)


def decode_reply(
    api: Api, operation: Operation, status: int, headers: Mapping[str, str], body: bytes
) -> Reply:
    """Reads the body and the declared headers without validating them. Raises Problem."""
    response = operation.response_for(status)
    reply = Reply(status)
    if response is None:
        return reply
    try:
        lines = [(name.lower().encode(), text.encode()) for name, text in headers.items()]
        reply.headers = ParametersDecoder(api, response.headers, "response").from_headers(lines)
        if response.content and operation.method != "HEAD" and status not in STATUSES_WITHOUT_BODY:
            stated = (text for name, text in headers.items() if name.lower() == "content-type")
            reply.media_type = next(stated, "application/octet-stream")
            media = find_media(response.content, reply.media_type)
            codec = codec_for(media, reply.media_type) if media else codec_named(reply.media_type)
            reply.body = codec.decode(body, api.limits)
    except (MalformedJsonError, Problem) as error:
        cause = error.detail if isinstance(error, Problem) else error
        issue = ValidationIssue((), "json", f"cannot be read: {cause}")
        raise Problem("invalid_response", issues=[issue]) from None
    return reply


def _pairs(operation: Operation, arguments: Arguments, location: ParameterLocation) -> list[str]:
    values = arguments.at(location)
    given = (
        parameter for parameter in operation.parameters_in(location) if parameter.name in values
    )
    return [pair for parameter in given for pair in form_pairs(parameter, values[parameter.name])]


def _query(fixed: str, given: list[str]) -> str:
    """Joins a path key's query and the given pairs, which may not contradict a value in the key."""
    names = {pair.partition("=")[0] for pair in given}
    kept = []
    for pair in filter(None, fixed.split("&")):
        name, _, value = pair.partition("=")
        if name not in names:
            kept.append(pair)
        elif value and unquote(pair) not in map(unquote, given):
            raise _unsendable("query", name, "must have the value that the spec's path gives it")
    return "&".join([*kept, *given])


def _filled(template: str, operation: Operation, arguments: Arguments) -> str:
    """Percent-encodes a path template and puts the path parameters into it."""
    parameters = {parameter.name: parameter for parameter in operation.parameters_in("path")}

    def encoded(name: str) -> str:
        if name not in arguments.path or name not in parameters:
            raise _unsendable("path", name, "is required")
        text = path_value(parameters[name], arguments.path[name])
        # Such a value would lead to another path.
        if re.fullmatch(r"(\.|%2E){0,2}", text):
            raise _unsendable("path", name, "must not be empty, . or ..")
        return text

    pieces = PLACEHOLDER.split(template)
    return "".join(
        encoded(piece) if index % 2 else quote(piece, safe="/%:@!$&'()*+,;=")
        for index, piece in enumerate(pieces)
    )


def _unsendable(location: ParameterLocation, name: str, message: str) -> Problem:
    return Problem(
        "validation_failed", issues=[ValidationIssue((location, name), "style", message)]
    )
