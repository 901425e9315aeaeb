"""Whole requests and replies that fit an operation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random

from skillc.contract.model import EXAMPLE_KEYS, Api, Media, Operation, Parameter, Response
from skillc.contract.reader import follow
from skillc.jsonvalue import Json, dumps, lookup, split_pointer
from skillc.samples.values import NoSampleError, Position, Sampler, sample
from skillc.schema.views import Direction
from skillc.wire.codecs import codec_for
from skillc.wire.media import concrete, preferred_media
from skillc.wire.messages import STATUSES_WITHOUT_BODY, Arguments, Reply

_RETRIES = 12


def sample_reply(
    api: Api, operation: Operation, rng: Random, response: Response | None = None
) -> Reply:
    """An answer with its required headers: by default, the operation's success."""
    final = [response for response in operation.responses if not response.status.startswith("1")]
    response = response or operation.success or next(iter(final), None)
    if response is None or response not in final:
        raise NoSampleError(
            f"{operation.name}: only a declared status from 200 on can be an answer"
        )
    reply = Reply(_status(operation, response))
    with _naming(f"{operation.name}, response {response.status}"):
        for header in response.headers:
            if header.required:
                reply.headers[header.name] = sample_parameter(api, header, "response", rng)
        if response.content and reply.status not in STATUSES_WITHOUT_BODY:
            reply.media_type, reply.body = _content(api, response.content, "response", rng)
    return reply


def sample_arguments(
    api: Api, operation: Operation, rng: Random, *, optional: bool = False
) -> Arguments:
    """A request with its body and required parameters; with `optional`, the others too."""
    arguments = Arguments()
    with _naming(f"{operation.name}, request"):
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
    """Prefers a value that survives being written as text."""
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
def _naming(location: str) -> Iterator[None]:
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
    api: Api, content: Sequence[Media], direction: Direction, rng: Random
) -> tuple[str, Json]:
    media = preferred_media(content)
    media_type = "image/png" if media.media_type == "image/*" else concrete(media.media_type)
    codec = codec_for(media, media_type)
    try:
        value = sample(media.schema, direction, rng, examples=_examples(api, media.pointer))
    except NoSampleError:
        if codec.is_structured:
            raise
        value = "text"
    body, media_type = codec.from_sample(value, media_type)
    return media_type, body
