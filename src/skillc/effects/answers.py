"""Validates an upstream's answer, and tolerates properties that its spec does not have yet."""

from dataclasses import replace

from skillc.audit.masking import mask_issues
from skillc.contract.model import Api, Operation
from skillc.effects.port import UpstreamContractViolation, UpstreamError
from skillc.jsonvalue import Json
from skillc.schema.model import Schema
from skillc.schema.patterns import TimeBudget
from skillc.schema.sets import applicable
from skillc.wire.media import default_media_type, find_media
from skillc.wire.messages import Reply
from skillc.wire.problems import Problem
from skillc.wire.validation import check_reply

# Specs seldom list these, since proxies and gateways send them.
_NOT_THE_APIS_OWN = frozenset({401, 403, 407, 408, 429})


def judge_status(title: str, operation: Operation, status: int) -> None:
    if status >= 500:
        raise UpstreamError(f"{title} answered {status}", status)
    if operation.response_for(status) is not None:
        return
    if 300 <= status < 400:
        raise UpstreamError(f"{title} answered {status}, and redirects are not followed", status)
    if status in _NOT_THE_APIS_OWN:
        raise UpstreamError(f"{title} answered {status}", status)
    raise UpstreamContractViolation(f"{title} answered {status}, which its spec lacks", status)


def checked_answer(api: Api, operation: Operation, reply: Reply) -> Reply:
    """Raises Problem."""
    try:
        return check_reply(api, operation, reply)
    except Problem:
        response = operation.response_for(reply.status)
        if response is None or not response.content:
            raise
        media_type = reply.media_type or default_media_type(response.content, reply.body)
        if (media := find_media(response.content, media_type)) is None:
            raise
    body = _without_additions([media.schema], reply.body, TimeBudget(api.limits.pattern_ms / 1000))
    return check_reply(api, operation, replace(reply, body=body))


def described(api: Api, operation: Operation, problem: Problem) -> str:
    """Without the values, or the keys, that were sent."""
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
