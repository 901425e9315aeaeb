"""Checks a handler's parameters, and turns them into the message that a model reads."""

import base64
import re
from typing import NamedTuple

from skillc.core.contract.model import essence
from skillc.core.jsonvalue import Json, MalformedJsonError, dumps, ensure_plain
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import conjuncts
from skillc.core.schema.validator import validator_for
from skillc.core.wire.messages import OCTET_STREAM, File
from skillc.core.wire.problems import Problem
from skillc.effects.llm.declaration import Attachment, ModelCall
from skillc.effects.upstream.runtime.answers import described
from skillc.runtime.effects.port import EffectRefused

_ATTACHABLE = re.compile(r"application/pdf|image/[a-z0-9.+-]{1,40}")


class Media(NamedTuple):
    """An image or a PDF."""

    media_type: str
    base64: str


class Completion(NamedTuple):
    """A provider's answer."""

    text: str
    failure: str
    """Why the model gave no whole answer, or empty."""
    input_tokens: int | None
    output_tokens: int | None


class Correction(NamedTuple):
    """An answer that did not fit, and the message that asks for a better one."""

    answer: str
    request: str


def checked_params(call: ModelCall, given: Json) -> dict[str, Json]:
    """Returns the parameters with their defaults. Raises EffectRefused."""
    if not isinstance(given, dict):
        raise EffectRefused(f"{call.name}: parameters must be given by name")
    defaults = {
        name: conjuncts(schema).first(Schema.default)
        for name, schema in call.params.items()
        if conjuncts(schema).has(Schema.default)
    }
    params, limits = defaults | given, call.api.limits
    files = [name for name, one in call.attachments.items() if name in params and not one.is_base64]
    measured = params | {name: _as_text(params[name]) for name in files}
    try:
        ensure_plain(measured, depth=limits.depth, digits=limits.number_digits)
    except MalformedJsonError as error:
        raise EffectRefused(f"{call.name}: {error}") from None
    schema = call.operation.body_content[0].schema
    if issues := validator_for(schema, "request").issues(measured, 5):
        problem = Problem("validation_failed", issues=issues)
        raise EffectRefused(f"{call.name}: {described(call.api, problem)}")
    return params


def user_message(call: ModelCall, params: dict[str, Json]) -> list[str | Media]:
    """The parameters as one JSON object, then each file after its name. Raises EffectRefused."""
    parts: list[str | Media] = [
        dumps({k: v for k, v in params.items() if k not in call.attachments})
    ]
    for name, attachment in call.attachments.items():
        value = params[name]
        for item in value if isinstance(value, list) else [value]:
            if item is not None:
                parts += [f"{name}:", _media(f"{call.name}: {name}", attachment, item)]
    return parts


def _as_text(value: Json) -> Json:
    """For validation. One character stands for each byte, so that `maxLength` counts bytes."""
    if isinstance(value, list):
        return list(map(_as_text, value))
    return value.content.decode("latin-1") if isinstance(value, File) else value


def _media(subject: str, attachment: Attachment, value: Json) -> Media:
    declared = attachment.media_type
    if attachment.is_base64 and isinstance(value, str):
        return Media(declared, value)
    if not isinstance(value, File):
        raise EffectRefused(f"{subject} must be bytes or a File")
    media_type = essence(value.media_type)
    if media_type == OCTET_STREAM and attachment.is_concrete:
        media_type = declared
    fits = (
        media_type == declared
        if attachment.is_concrete
        else media_type.startswith(declared.rstrip("*"))
    )
    if not (fits and _ATTACHABLE.fullmatch(media_type)):
        raise EffectRefused(
            f"{subject} must have the media type {declared or 'of an image or a PDF'}"
        )
    return Media(media_type, base64.b64encode(value.content).decode())
