"""Validates a call's arguments and its reply against the spec."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial

from skillc.core.contract.model import (
    LOCATIONS,
    Api,
    Media,
    Operation,
    Parameter,
    ParameterLocation,
    Response,
)
from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import ABSENT, Json
from skillc.core.schema.issues import ValidationIssue
from skillc.core.schema.validator import validator_for
from skillc.core.schema.views import Direction
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.encoding import header_value
from skillc.core.wire.fastpath import fast_path
from skillc.core.wire.forms import has_files
from skillc.core.wire.media import accepted_media_type, default_media_type, find_media
from skillc.core.wire.messages import STATUSES_WITHOUT_BODY, Arguments, Reply, StyleError
from skillc.core.wire.offload import offload_if_slow
from skillc.core.wire.problems import Problem

UNSENDABLE = "must not hold control characters, or start or end with a space"
UNDECLARED_BODY = ValidationIssue(("body",), "not", "is not allowed: this operation takes no body")
_UNSENDABLE_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]|\A[ \t]|[ \t]\Z")


async def run_validated(
    api: Api,
    operation: Operation,
    arguments: Arguments,
    run: Callable[[Arguments], Awaitable[Reply]],
) -> Reply:
    """Validates the arguments, runs the handler and validates its reply. Raises Problem."""
    reply = await run(await validate_arguments(api, operation, arguments))
    return await validate_reply(api, operation, reply, arguments.accept)


async def validate_arguments(api: Api, operation: Operation, given: Arguments) -> Arguments:
    """Tries the fast path, and then `check_arguments`. Slow work leaves the event loop."""
    if not given.is_large and fast_path(api, operation).accepts(given):
        return given
    check = partial(_check_declined_arguments, api, operation, given)
    return await offload_if_slow(api, check, given.is_large)


async def validate_reply(api: Api, operation: Operation, reply: Reply, accept: str) -> Reply:
    """Tries the fast path, and then `check_reply`. Slow work leaves the event loop."""
    if reply.is_large or accept or not (checked := fast_path(api, operation).reply(reply)):
        check = partial(_check_framed_reply, api, operation, reply, accept)
        checked = await offload_if_slow(api, check, reply.is_large)
    checked.used_claims = reply.used_claims
    return checked


def check_arguments(api: Api, operation: Operation, given: Arguments) -> Arguments:
    """Returns valid arguments with a media type and the spec's header names. Raises Problem."""
    issues: list[ValidationIssue] = []
    checked = Arguments(given.body, form=given.form, accept=given.accept)
    for location in LOCATIONS:
        declared, values = operation.parameters_in(location), given.at(location)
        if declared or values:
            setattr(
                checked, location, _parameters(api, declared, location, values, "request", issues)
            )
    if given.body is ABSENT:
        if operation.body and operation.body.required:
            issues.append(ValidationIssue(("body",), "required", "is required"))
    elif operation.body is None:
        issues.append(UNDECLARED_BODY)
    else:
        content = operation.body.content
        checked.media_type = given.media_type or default_media_type(content, given.body)
        media = find_media(content, checked.media_type)
        if media is None:
            raise unsupported_media_type(operation)
        _check_size(api, given.body)
        found = codec_for(media, checked.media_type).check_request(media, checked, api.limits)
        _check_size(api, checked.body)  # The fields of a form have been encoded meanwhile.
        issues += (issue.below("body") for issue in found)
    if issues:
        raise validation_failed(api, issues)
    return checked


def read_form(api: Api, operation: Operation, arguments: Arguments) -> Json:
    """Returns the fields in the body without validating them, or ABSENT if it is not a form."""
    if arguments.form is not ABSENT or not isinstance(arguments.body, bytes):
        return arguments.form
    media_type = arguments.media_type or ""
    media = find_media(operation.body_content, media_type)
    return codec_for(media).read_fields(arguments.body, media_type, api.limits) if media else ABSENT


def json_in_body(operation: Operation, arguments: Arguments) -> Json:
    """Returns the part of the body that must be plain JSON, which excludes bytes and files."""
    body, content = arguments.body, operation.body_content
    if body is ABSENT or isinstance(body, bytes):
        return None
    if content and has_files(body):
        media = find_media(content, str(arguments.media_type or default_media_type(content, body)))
        return codec_for(media).without_files(body) if media else body
    return body


def check_reply(api: Api, operation: Operation, given: Reply) -> Reply:
    """Returns the validated reply with its body encoded. Raises Problem."""
    status = given.status
    response = operation.response_for(status) if type(status) is int else None
    if response is None or not 200 <= status <= 599:
        declared = ", ".join(response.status for response in operation.responses)
        raise _invalid(
            [ValidationIssue(("status",), "status", f"must be a declared status ({declared})")]
        )
    issues: list[ValidationIssue] = []
    checked = Reply(status)
    if response.headers or given.headers:
        checked.headers = _reply_headers(api, response, given.headers, issues)
    is_empty = given.body is None and operation.method == "HEAD"
    if response.content and status not in STATUSES_WITHOUT_BODY and not is_empty:
        issues += _reply_body(api, response, given, checked)
    elif given.body is not None:
        issues.append(
            ValidationIssue(("body",), "not", "is not allowed: this response has no body")
        )
    if issues:
        raise _invalid(issues[: api.limits.errors])
    return checked


def validation_failed(api: Api, issues: Sequence[ValidationIssue]) -> Problem:
    limit = api.limits.errors
    detail = f"The request does not fit the spec. Only the first {limit} errors are listed."
    return Problem(
        "validation_failed", detail if len(issues) >= limit else "", issues=issues[:limit]
    )


def undeclared_parameter(
    location: ParameterLocation, name: str, known: Iterable[str]
) -> ValidationIssue:
    message = f"is not declared; {suggestion(name[:100], known)}"
    return ValidationIssue((location, name), "additionalProperties", message)


def unsupported_media_type(operation: Operation) -> Problem:
    content = operation.body_content
    listed = " or ".join(media.media_type for media in content)
    return Problem("unsupported_media_type", f"Send the body with the Content-Type {listed}.")


def too_large(api: Api) -> Problem:
    return Problem("too_large", f"The body may have at most {api.limits.body_bytes} bytes.")


def _invalid(issues: Sequence[ValidationIssue]) -> Problem:
    return Problem("invalid_response", issues=issues)


def _check_size(api: Api, body: Json) -> None:
    if isinstance(body, bytes) and len(body) > api.limits.body_bytes:
        raise too_large(api)


def _parameters(
    api: Api,
    declared: Sequence[Parameter],
    location: ParameterLocation,
    values: Mapping[str, Json],
    direction: Direction,
    issues: list[ValidationIssue],
) -> dict[str, Json]:
    if location == "headers" and not _has_exact_names(declared, values):
        exact_names = {parameter.name.lower(): parameter.name for parameter in declared}
        values = {exact_names.get(name.lower(), name): value for name, value in values.items()}
    checked = {}
    for parameter in declared:
        if parameter.name in values:
            checked[parameter.name] = value = values[parameter.name]
            if isinstance(value, StyleError):
                found = [ValidationIssue((), "style", str(value))]
            else:
                validator = validator_for(parameter.schema, direction)
                found = validator.issues(value, api.limits.errors)
            if found:
                issues += (issue.below(location, parameter.name) for issue in found)
        elif parameter.required:
            issues.append(ValidationIssue((location, parameter.name), "required", "is required"))
    if len(checked) < len(values):
        known = [parameter.name for parameter in declared]
        for name in [name for name in values if name not in checked][: api.limits.errors]:
            issues.append(undeclared_parameter(location, name, known))
    return checked


def _has_exact_names(declared: Sequence[Parameter], values: Mapping[str, Json]) -> bool:
    return len(values) == len([parameter for parameter in declared if parameter.name in values])


def _reply_headers(
    api: Api, response: Response, given: Mapping[str, Json], issues: list[ValidationIssue]
) -> dict[str, Json]:
    headers = _parameters(api, response.headers, "headers", given, "response", issues)
    for header in response.headers:
        if header.name in headers and not is_sendable(header_value(header, headers[header.name])):
            issues.append(ValidationIssue(("headers", header.name), "format", UNSENDABLE))
    return headers


def is_sendable(header_text: str) -> bool:
    return _UNSENDABLE_HEADER.search(header_text) is None


def _check_declined_arguments(api: Api, operation: Operation, given: Arguments) -> Arguments:
    if given.is_large and fast_path(api, operation).accepts(given):
        return given
    return check_arguments(api, operation, given)


def _check_framed_reply(api: Api, operation: Operation, reply: Reply, accept: str) -> Reply:
    if accept and reply.media_type is None and isinstance(reply.body, list):
        reply.media_type = _preferred_framing(api, operation, reply, accept)
    is_untried = accept or reply.is_large
    checked = fast_path(api, operation).reply(reply) if is_untried else None
    return checked or check_reply(api, operation, reply)


def _preferred_framing(api: Api, operation: Operation, reply: Reply, accept: str) -> str | None:
    """Returns the stream format that the caller asked for, if the items are valid in it."""
    response = operation.response_for(reply.status) if type(reply.status) is int else None
    if response is None or not any(media.item_schema for media in response.content):
        return None
    wanted = accepted_media_type(operation, accept) or ""
    if not (media := find_media(response.content, wanted)):
        return None
    items = codec_for(media).normalize(reply.body)
    return None if _body_issues(api, media, wanted, items, "response") else wanted


def _reply_body(
    api: Api, response: Response, given: Reply, checked: Reply
) -> list[ValidationIssue]:
    media_type = given.media_type or default_media_type(response.content, given.body)
    media = find_media(response.content, media_type) if is_sendable(media_type) else None
    if media is None:
        return [ValidationIssue(("media_type",), "content", "must be a declared media type")]
    codec = codec_for(media, media_type)
    try:
        body = codec.normalize(given.body)
        content, media_type = codec.encode(body, media_type)
    except (ValueError, LookupError, TypeError):
        return [ValidationIssue(("body",), "type", "holds a value that cannot be encoded")]
    if len(content) > (limit := api.limits.reply_bytes):
        return [ValidationIssue(("body",), "size", f"must have at most {limit} bytes")]
    if isinstance(body, codec.encoded_types):
        body = content
    checked.body, checked.media_type, checked.content = body, media_type, content
    return _body_issues(api, media, media_type, body, "response")


def _body_issues(
    api: Api, media: Media, media_type: str, body: Json, direction: Direction
) -> list[ValidationIssue]:
    issues = codec_for(media, media_type).validate(media, media_type, body, direction, api.limits)
    return [issue.below("body") for issue in issues]
