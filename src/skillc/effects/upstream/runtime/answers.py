"""Validates an upstream's answer, and tolerates what vendors are known to be loose about."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from skillc.core.contract.model import Api, Operation, Response
from skillc.core.jsonvalue import Json, dumps
from skillc.core.schema.lenient import WithoutFormats
from skillc.core.schema.model import Schema
from skillc.core.schema.patterns import TimeBudget
from skillc.core.schema.sets import applicable
from skillc.core.wire.media import default_media_type, find_media
from skillc.core.wire.messages import Reply
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import check_reply
from skillc.runtime.audit.masking import mask_issues
from skillc.runtime.effects.port import UpstreamContractViolation, UpstreamError, UpstreamRefused

# Specs seldom list these, since proxies and gateways send them.
_NOT_THE_APIS_OWN = frozenset({407, 408, 429})
_CREDENTIAL_PROBLEMS = {
    401: "it does not accept the skill's credentials",
    403: "the skill's credentials do not allow this",
}
# A shorter secret could be part of any answer by chance.
_MIN_REDACTED_LENGTH = 8


def status_error(
    title: str, operation: Operation, status: int, reply: Reply | None
) -> UpstreamError | None:
    """The error that this status stands for. `reply` is None if it does not fit the spec."""
    message, response = f"{title} answered {status}", operation.response_for(status)
    if status in _CREDENTIAL_PROBLEMS and not (response and response.status == str(status)):
        message += f": {_CREDENTIAL_PROBLEMS[status]}"
        return (
            UpstreamRefused(message, status, reply.body)
            if reply
            else UpstreamError(message, status)
        )
    if status >= 500 and reply:
        return UpstreamError(message, status, reply.body, reply.headers, reply.media_type)
    if status >= 500 or (response is None and status in _NOT_THE_APIS_OWN):
        return UpstreamError(message, status)
    if response is not None:
        return None
    if 300 <= status < 400:
        return UpstreamError(f"{message}, and redirects are not followed", status)
    return UpstreamContractViolation(f"{message}, which its spec lacks", status)


class AnswerValidator:
    """Accepts properties that the spec does not have yet, and strings that miss their format."""

    def __init__(self, api: Api, *, rich: bool) -> None:
        self._api = api
        self._lenient = WithoutFormats(api.schemas, rich=rich)
        self._lenient_operations: dict[Response, Operation] = {}

    def checked(self, operation: Operation, reply: Reply) -> Reply:
        """Raises Problem."""
        response = operation.response_for(reply.status)
        try:
            return check_reply(self._api, operation, reply)
        except Problem:
            if response is None:
                raise
        if response.content:
            media_type = reply.media_type or default_media_type(response.content, reply.body)
            if media := find_media(response.content, media_type):
                budget = TimeBudget(self._api.limits.pattern_ms / 1000)
                reply = replace(reply, body=_without_additions([media.schema], reply.body, budget))
                with suppress(Problem):
                    return check_reply(self._api, operation, reply)
        if response not in self._lenient_operations:
            self._lenient_operations[response] = self._without_formats(operation, response)
        return check_reply(self._api, self._lenient_operations[response], reply)

    def _without_formats(self, operation: Operation, response: Response) -> Operation:
        copy = self._lenient.copy
        lenient = replace(
            response,
            content=tuple(replace(media, schema=copy(media.schema)) for media in response.content),
            headers=tuple(replace(one, schema=copy(one.schema)) for one in response.headers),
        )
        return replace(operation, responses=(lenient,))


def split_headers(
    operation: Operation, status: int, headers: Mapping[str, Json]
) -> tuple[dict[str, Json], dict[str, Json]]:
    """Returns the declared headers and the others. It drops undeclared cookies, as secrets."""
    response = operation.response_for(status)
    known = {header.name.lower() for header in response.headers} if response else set()
    others = {name: value for name, value in headers.items() if name.lower() not in known}
    declared = {name: value for name, value in headers.items() if name not in others}
    return declared, {name: text for name, text in others.items() if name.lower() != "set-cookie"}


def without_secrets(reply: Reply, secrets: Collection[str]) -> Reply:
    """Hides the credentials that an upstream repeats, as in an error or a link to the next page."""
    text = reply.content + dumps(reply.headers).encode()
    repeated = [
        secret
        for secret in secrets
        if len(secret) >= _MIN_REDACTED_LENGTH
        and (secret.encode() in text or dumps(secret)[1:-1].encode() in text)
    ]
    for secret in repeated:
        body, headers = _redacted(reply.body, secret), _redacted(reply.headers, secret)
        reply = Reply(reply.status, body, headers, reply.media_type)
    return reply


def _redacted(value: Json, secret: str) -> Json:
    match value:
        case str():
            return value.replace(secret, "*" * len(secret))
        case bytes():
            return value.replace(secret.encode(), b"*" * len(secret.encode()))
        case list():
            return [_redacted(item, secret) for item in value]
        case dict():
            return {_redacted(key, secret): _redacted(item, secret) for key, item in value.items()}
    return value


def described(api: Api, problem: Problem) -> str:
    """Lists a problem's validation errors, without the values or the keys that were sent."""
    issues = mask_issues(api, problem.issues[:5])
    listed = "; ".join(f"{issue['location']}: {issue['message']}" for issue in issues)
    return listed.removeprefix(": ") or problem.detail


def _without_additions(schemas: list[Schema], value: Json, budget: TimeBudget) -> Json:
    """Drops the members that a closed object's schemas do not know."""
    if not isinstance(value, dict | list):
        return value
    parts = applicable(*schemas)
    if isinstance(value, list):
        return [
            _without_additions(parts.of_item(index), item, budget)
            for index, item in enumerate(value)
        ]
    others = parts.all(Schema.additional_properties, Schema.unevaluated_properties)
    kept = {}
    for key, member in value.items():
        known = parts.of_property(key, budget, additional=False)
        known = known or [other for other in others if isinstance(other.source, dict)]
        if known or not any(other.is_false for other in others):
            kept[key] = _without_additions(known, member, budget)
    return kept
