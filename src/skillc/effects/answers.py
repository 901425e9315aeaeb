"""Holds an upstream's answer to its spec, while letting that spec's objects grow."""

from dataclasses import replace

from skillc.audit.masking import mask_issues
from skillc.contract.model import Api, Operation
from skillc.effects.port import UpstreamContractViolation, UpstreamError
from skillc.jsonvalue import Json
from skillc.schema.model import Schema, item_schema
from skillc.schema.patterns import Clock, compile_pattern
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
    body = _without_additions(api, [media.schema], reply.body, Clock(api.limits.pattern_ms / 1000))
    return check_reply(api, operation, replace(reply, body=body))


def described(api: Api, operation: Operation, problem: Problem) -> str:
    """Without the values, or the keys, that were sent."""
    issues = mask_issues(api, operation, problem.issues[:5])
    listed = "; ".join(f"{each['location']}: {each['message']}" for each in issues)
    return listed.removeprefix(": ") or problem.detail


def _without_additions(api: Api, schemas: list[Schema], value: Json, clock: Clock) -> Json:
    """Drops the members that a closed object's schemas do not know."""
    if not isinstance(value, dict | list):
        return value
    parts = [part for schema in schemas for part in api.schemas.describers(schema)]
    if isinstance(value, list):
        return [
            _without_additions(api, [item_schema(part, index) for part in parts], item, clock)
            for index, item in enumerate(value)
        ]
    others = [
        p.get(word) for p in parts for word in ("additionalProperties", "unevaluatedProperties")
    ]
    kept = {}
    for key, member in value.items():
        known = [part["properties"][key] for part in parts if key in part.get("properties", ())]
        known += [
            inner
            for part in parts
            for source, inner in part.get("patternProperties", {}).items()
            if compile_pattern(source).search(key, clock)
        ]
        known = known or [each for each in others if isinstance(each, dict)]
        if known or not any(each is False for each in others):
            kept[key] = _without_additions(api, known, member, clock)
    return kept
