"""Generates sample requests and responses for an operation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random

from skillc.core.contract.model import EXAMPLE_KEYS, Api, Media, Operation, Parameter, Response
from skillc.core.contract.reader import follow
from skillc.core.jsonvalue import Json, MalformedJsonError, dumps, loads, lookup, split_pointer
from skillc.core.samples.values import NoSampleError, Position, Sampler, sample
from skillc.core.schema.validator import validator_for
from skillc.core.schema.views import Direction
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.media import concrete, find_media, preferred_media
from skillc.core.wire.messages import STATUSES_WITHOUT_BODY, Arguments, Reply
from skillc.core.wire.streams import event_issues

_RETRIES = 12


def sample_reply(
    api: Api,
    operation: Operation,
    rng: Random,
    response: Response | None = None,
    media_type: str | None = None,
) -> Reply:
    """A reply with its required headers. By default it is the first success with `media_type`."""
    final = [response for response in operation.responses if not response.status.startswith("1")]
    if media_type and not response:
        successes = (one for one in final if one.status.startswith("2"))
        response = next((one for one in successes if find_media(one.content, media_type)), None)
    response = response or operation.success or next(iter(final), None)
    if response is None or response not in final:
        raise NoSampleError(
            f"{operation.name}: only a declared status from 200 on can be an answer"
        )
    reply = Reply(_status(operation, response))
    with _prefixing_errors(f"{operation.name}, response {response.status}"):
        for header in response.headers:
            if header.required:
                reply.headers[header.name] = sample_parameter(api, header, "response", rng)
        if response.content and reply.status not in STATUSES_WITHOUT_BODY:
            reply.media_type, reply.body = _content(
                api, response.content, "response", rng, media_type
            )
    return reply


def sample_arguments(
    api: Api, operation: Operation, rng: Random, *, optional: bool = False
) -> Arguments:
    """A request with its body and required parameters; with `optional`, the others too."""
    arguments = Arguments()
    with _prefixing_errors(f"{operation.name}, request"):
        for parameter in operation.parameters:
            if parameter.required or optional:
                with suppress(*(() if parameter.required else (NoSampleError,))):
                    arguments.at(parameter.location)[parameter.name] = sample_parameter(
                        api, parameter, "request", rng
                    )
        if body := operation.body:
            with suppress(*(() if body.required else (NoSampleError,))):
                arguments.media_type, arguments.body = _content(api, body.content, "request", rng)
    return arguments


def sample_parameter(api: Api, parameter: Parameter, direction: Direction, rng: Random) -> Json:
    """Prefers a value that is not empty and, for a header or a cookie, is plain ASCII."""
    examples = _examples(api, parameter.pointer)
    value = sample(parameter.schema, direction, rng, name=parameter.name, examples=examples)
    sampler = Sampler(direction, rng)
    for attempt in range(2, _RETRIES):
        text = dumps(value)
        is_plain = text.isascii() and "\\" not in text
        if value not in (None, "", [], {}) and (
            is_plain or parameter.location in ("path", "query")
        ):
            break
        with suppress(NoSampleError):
            value = sampler.value([parameter.schema], Position((parameter.name,)), attempt)
    return value


@contextmanager
def _prefixing_errors(location: str) -> Iterator[None]:
    try:
        yield
    except NoSampleError as error:
        raise NoSampleError(f"{location}: {error}") from None


def _status(operation: Operation, response: Response) -> int:
    if response.status.isdigit():
        return int(response.status)
    if response.status == "default":
        hundreds = [200] * (response is operation.success) + [400, 500, 300, 200]
    else:
        hundreds = [int(response.status[0]) * 100]
    statuses = (status for first in hundreds for status in range(first, first + 100))
    found = next(
        (status for status in statuses if operation.response_for(status) is response), None
    )
    if found is None:
        raise NoSampleError(
            f"{operation.name}: no status is left for the response {response.status}"
        )
    return found


def _examples(api: Api, at: str) -> list[Json]:
    """The examples that a parameter or a media type has beside its schema."""
    owner = lookup(api.document, split_pointer(at))
    named = (follow(api.document, example, "")[0] for example in owner.get("examples", {}).values())
    first = [owner["example"]] if "example" in owner else []
    return first + [example[key] for example in named for key in EXAMPLE_KEYS if key in example]


def _content(
    api: Api, content: Sequence[Media], direction: Direction, rng: Random, wanted: str | None = None
) -> tuple[str, Json]:
    found = find_media(content, wanted) if wanted else None
    media = found or preferred_media(content)
    media_type = wanted if wanted and found else concrete(media.media_type)
    media_type = "image/png" if media_type == concrete("image/*") else media_type
    codec = codec_for(media, media_type)
    try:
        value = sample(media.schema, direction, rng, examples=_examples(api, media.pointer))
    except NoSampleError:
        if codec.is_structured:
            raise
        value = "text"
    if media.item_schema and not value:
        with suppress(NoSampleError):
            value = [sample(media.item_schema, direction, rng)]
    if media.event_kinds:
        value = [_event(media, item, direction, rng) for item in value]
    body, media_type = codec.from_sample(value, media_type)
    return media_type, body


def _event(media: Media, item: Json, direction: Direction, rng: Random) -> Json:
    """Repairs a sample that fits the schema but is not a valid event, such as an empty one."""
    event = item if isinstance(item, dict) else {}
    event = event if event and not any(event_issues(event)) else {"data": "text"}
    for kind, data in media.event_kinds:
        if data and validator_for(kind, direction).accepts(event):
            text = str(event.get("data"))
            try:
                is_valid = validator_for(data.schema, direction).accepts(loads(text))
            except MalformedJsonError:
                is_valid = False
            return (
                event if is_valid else event | {"data": dumps(sample(data.schema, direction, rng))}
            )
    return event
