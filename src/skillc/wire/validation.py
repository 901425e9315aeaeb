"""Holds a call's arguments and its reply to the spec."""

import re
from collections.abc import Mapping, Sequence

from skillc.contract.model import LOCATIONS, Api, Operation, Parameter, ParameterLocation, Response
from skillc.diagnostics import suggestion
from skillc.jsonvalue import Json, dumps
from skillc.schema.issues import ValidationIssue
from skillc.schema.views import Direction
from skillc.wire.encoding import header_value
from skillc.wire.media import body_issues, charset_of, default_media_type, find_media
from skillc.wire.messages import ABSENT, STATUSES_WITHOUT_BODY, Arguments, Reply, StyleError
from skillc.wire.problems import Problem

UNSENDABLE = "must not hold control characters, or start or end with a space"
_UNSENDABLE_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]|\A[ \t]|[ \t]\Z")


def check_arguments(api: Api, operation: Operation, given: Arguments) -> Arguments:
    """The arguments with their media type settled and headers spelled as the spec does."""
    issues: list[ValidationIssue] = []
    checked = Arguments(given.body)
    for place in LOCATIONS:
        declared, values = operation.parameters_in(place), given.at(place)
        if declared or values:
            setattr(checked, place, _parameters(api, declared, place, values, "request", issues))
    if given.body is ABSENT:
        if operation.body and operation.body.required:
            issues.append(ValidationIssue(("body",), "required", "is required"))
    elif operation.body is None:
        issues.append(
            ValidationIssue(("body",), "not", "is not allowed: this operation takes no body")
        )
    else:
        content = operation.body.content
        checked.media_type = given.media_type or default_media_type(content, given.body)
        media = find_media(content, checked.media_type)
        if media is None:
            raise unsupported_media_type(operation)
        if isinstance(given.body, bytes) and len(given.body) > api.limits.body_bytes:
            raise too_large(api)
        issues += body_issues(api, media, checked.media_type, given.body, "request")
    if issues:
        raise validation_failed(api, issues)
    return checked


def check_reply(api: Api, operation: Operation, given: Reply) -> Reply:
    """The reply, ready to send."""
    status = given.status
    response = operation.response_for(status) if type(status) is int else None
    if response is None or not 200 <= status <= 599:
        declared = ", ".join(each.status for each in operation.responses)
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
    most = api.limits.errors
    detail = f"The request does not fit the spec. Only the first {most} faults are listed."
    return Problem("validation_failed", detail if len(issues) >= most else "", issues=issues[:most])


def unsupported_media_type(operation: Operation) -> Problem:
    content = operation.body.content if operation.body else ()
    listed = " or ".join(media.media_type for media in content)
    return Problem("unsupported_media_type", f"Send the body with the Content-Type {listed}.")


def too_large(api: Api) -> Problem:
    return Problem("too_large", f"The body may have at most {api.limits.body_bytes} bytes.")


def _invalid(issues: Sequence[ValidationIssue]) -> Problem:
    return Problem("invalid_response", issues=issues)


def _parameters(
    api: Api,
    declared: Sequence[Parameter],
    place: ParameterLocation,
    values: Mapping[str, Json],
    direction: Direction,
    issues: list[ValidationIssue],
) -> dict[str, Json]:
    if place == "headers" and not _are_spelled_as(declared, values):
        spelling = {each.name.lower(): each.name for each in declared}
        values = {spelling.get(name.lower(), name): value for name, value in values.items()}
    checked = {}
    for parameter in declared:
        if parameter.name in values:
            checked[parameter.name] = value = values[parameter.name]
            if isinstance(value, StyleError):
                found = [ValidationIssue((), "style", str(value))]
            else:
                validator = api.judge.validator(parameter.schema, direction)
                found = validator.issues(value, api.limits.errors)
            if found:
                issues += (issue.below(place, parameter.name) for issue in found)
        elif parameter.required:
            issues.append(ValidationIssue((place, parameter.name), "required", "is required"))
    if len(checked) < len(values):
        known = [each.name for each in declared]
        for name in [name for name in values if name not in checked][: api.limits.errors]:
            message = f"is not declared; {suggestion(name[:100], known)}"
            issues.append(ValidationIssue((place, name), "additionalProperties", message))
    return checked


def _are_spelled_as(declared: Sequence[Parameter], values: Mapping[str, Json]) -> bool:
    return len(values) == len([each for each in declared if each.name in values])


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


def _reply_body(
    api: Api, response: Response, given: Reply, checked: Reply
) -> list[ValidationIssue]:
    media_type = given.media_type or default_media_type(response.content, given.body)
    media = find_media(response.content, media_type) if is_sendable(media_type) else None
    if media is None:
        return [ValidationIssue(("media_type",), "content", "must be a declared media type")]
    body = given.body
    try:
        if isinstance(body, str) and not media.is_json:
            if not body.isascii() and media_type.startswith("text/") and ";" not in media_type:
                media_type += "; charset=utf-8"  # Some clients would assume Latin-1.
            body = body.encode(charset_of(media_type))
        content = body if isinstance(body, bytes) else dumps(body).encode()
    except (ValueError, LookupError):
        return [ValidationIssue(("body",), "type", "holds a value that cannot be encoded")]
    if len(content) > api.limits.reply_bytes:
        return [
            ValidationIssue(("body",), "size", f"must have at most {api.limits.reply_bytes} bytes")
        ]
    checked.body, checked.media_type, checked.content = body, media_type, content
    return body_issues(api, media, media_type, body, "response")
