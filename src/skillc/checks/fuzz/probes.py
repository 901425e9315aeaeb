"""Requests on each side of every constraint, one keyword at a time. No seed changes them."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, repeat, zip_longest
from random import Random

import httpx

from skillc.checks.fuzz.checks import CONNECTION_HEADERS, FuzzExchange, is_ordinary_http
from skillc.checks.fuzz.run import FuzzRun
from skillc.checks.fuzz.seeded import SeedData, seeded_arguments
from skillc.core.contract.model import Contract, Media, Operation, Parameter
from skillc.core.jsonvalue import ABSENT, Json
from skillc.core.samples import NoSampleError, boundaries, sample, sample_arguments
from skillc.core.schema.validator import validator_for
from skillc.core.wire.client import EncodedRequest, encode_request
from skillc.core.wire.codecs import Codec, codec_for
from skillc.core.wire.media import default_media_type
from skillc.core.wire.messages import Arguments, File
from skillc.core.wire.problems import Problem

_MAX_RESTORES = 25
_MALFORMED_JSON = (b'{"a":', b"NaN", b'{"a":1,"a":2}')
_AWKWARD_FILES = (
    File(b"", "empty"),
    File(bytes(range(256)), 'Größe "1".bin'),
    File(b"text", "folder/name.txt"),
    File(b"text", "other.txt", "example/undeclared"),
)


def probe(run: FuzzRun) -> None:
    target, operations = run.target, run.operations
    with httpx.Client(headers=target.headers, timeout=target.timeout) as client:
        for done, operation in enumerate(operations, 1):
            try:
                if target.seed_data:
                    _probe_seeded(run, client, operation, target.seed_data)
                arguments = _arguments(target.contract, operation)
                requests = filter(run.may_send, _requests(target.contract, operation, arguments))
                for request in run.limited(requests, "Probes", operation):
                    _send(run, client, operation, request)
            except NoSampleError:
                run.note("Not probed, because no valid request could be built", operation)
            run.progress("probes", done, len(operations))
    if target.seed_data:
        target.seed_data.restore()


def probe_mock_answers(run: FuzzRun) -> None:
    """Repeats a request that uses a mock, until its handler has met each of the mock's answers."""
    target = run.target
    with httpx.Client(headers=target.headers, timeout=target.timeout) as client:
        for (operation, effect), (request, edges) in list(run.reaching_edges.items()):
            answered = 0
            for again in run.limited(repeat(request), "Mock answers", operation):
                exchange = _send(run, client, operation, again)
                record = target.find_record(exchange.call_id) if exchange else None
                actions = [one for one in record.actions if one.name == effect] if record else []
                answered += sum(action.outcome == "ok" for action in actions)
                if answered > edges or not actions:
                    break


def _probe_seeded(run: FuzzRun, client: httpx.Client, operation: Operation, seed: SeedData) -> None:
    """Sends the seeded values, and then the boundaries of the first request that succeeds."""
    contract, rng = run.target.contract, Random(operation.name)
    samples = [sample_arguments(contract, operation, rng, optional=full) for full in (False, True)]
    succeeded: list[tuple[Arguments, dict[str, str]]] = []

    def candidates() -> Iterator[tuple[Arguments, dict[str, str]]]:
        seeded = seeded_arguments(contract, operation, samples, seed.rows)
        for arguments, row in islice(seeded, run.options.max_listed // 4):
            yield arguments, seed.caller_of(row)
        for base, caller in succeeded[:1]:
            yield from ((varied, caller) for varied in _varied(operation, base, rng))

    seed.restore()
    seen: set[str] = set()
    has_written, restores = False, 0
    for number, (arguments, caller) in enumerate(run.limited(candidates(), "Probes", operation)):
        if (key := repr((arguments, caller))) in seen:
            continue
        seen.add(key)
        renewed = _with_new_key(operation, arguments, arguments, number)
        for request in _requests(contract, operation, [renewed]):
            request = replace(request, headers=request.headers | caller)
            exchange = _send(run, client, operation, request)
            is_declined = exchange and 400 <= exchange.status < 500 and not exchange.was_refused
            # An earlier request may have used the row up, as a refund or a deletion does.
            if is_declined and has_written and restores < _MAX_RESTORES:
                seed.restore()
                has_written, restores = False, restores + 1
                exchange = _send(run, client, operation, request)
            if exchange and exchange.status < 400:
                has_written = operation.writes
                succeeded.append((arguments, caller))


def _send(
    run: FuzzRun, client: httpx.Client, operation: Operation, request: EncodedRequest
) -> FuzzExchange | None:
    headers = {
        name.encode(): text.encode("latin-1")
        for name, text in request.headers.items()
        if name.lower() not in CONNECTION_HEADERS
    }
    started = time.perf_counter()
    try:
        answer = client.request(
            request.method,
            run.target.base_url + request.target,
            headers=headers,
            content=request.body,
        )
    except (httpx.LocalProtocolError, httpx.InvalidURL):
        return None  # HTTP cannot carry it.
    except httpx.HTTPError as error:
        raise run.unanswered(operation, request, type(error).__name__) from None
    client.cookies.clear()
    sent = {name.decode(): text.decode("latin-1") for name, text in answer.request.headers.raw}
    request = replace(request, headers=sent)
    exchange = FuzzExchange(
        operation, request, answer.status_code, dict(answer.headers), answer.content
    )
    run.ensure_access(exchange)
    run.count(exchange, time.perf_counter() - started)
    for check in run.checks.all:
        run.record_failure(exchange, check(exchange))
    return exchange


def _requests(
    contract: Contract, operation: Operation, listed: Iterable[Arguments]
) -> Iterator[EncodedRequest]:
    seen: set[int] = set()
    for arguments in listed:
        with suppress(Problem):  # HTTP cannot carry it.
            request = encode_request(operation, arguments)
            is_too_large = len(request.body or b"") > contract.limits.body_bytes
            if is_ordinary_http(request) and not is_too_large and hash(repr(request)) not in seen:
                seen.add(hash(repr(request)))
                yield request


def _arguments(contract: Contract, operation: Operation) -> Iterator[Arguments]:
    rng = Random(operation.name)
    base = sample_arguments(contract, operation, rng)
    yield base
    yield sample_arguments(contract, operation, rng, optional=True)
    yield from _varied(operation, base, rng)


def _varied(operation: Operation, base: Arguments, rng: Random) -> Iterator[Arguments]:
    series = [_of_parameter(base, parameter, rng) for parameter in operation.parameters]
    series += [_of_body(base, media, rng) for media in operation.body_content]
    # In turns, so that a limit on their number leaves out no parameter.
    varied = filter(None, chain.from_iterable(zip_longest(*series)))
    yield from (_with_new_key(operation, base, arguments, n) for n, arguments in enumerate(varied))


def _with_new_key(
    operation: Operation, base: Arguments, varied: Arguments, number: int
) -> Arguments:
    """Gives each probe its own idempotency key, or a handler would refuse all but the first."""
    for header in operation.parameters_in("headers"):
        key = base.headers.get(header.name)
        is_key = header.name.lower().endswith("idempotency-key") and isinstance(key, str)
        if is_key and varied.headers.get(header.name) == key:
            new = str(key)[:-4] + f"{number:04}"
            if validator_for(header.schema, "request").accepts(new):
                return replace(varied, headers=varied.headers | {header.name: new})
    return varied


def _of_parameter(base: Arguments, parameter: Parameter, rng: Random) -> Iterator[Arguments]:
    others = {name: v for name, v in base.at(parameter.location).items() if name != parameter.name}

    def with_values(values: dict[str, Json]) -> Arguments:
        changed: dict[str, Json] = {parameter.location: values}
        return replace(base, **changed)

    yield with_values(others)
    for boundary in boundaries(parameter.schema, "request", rng):
        yield with_values(others | {parameter.name: boundary.value})


def _of_body(base: Arguments, media: Media, rng: Random) -> Iterator[Arguments]:
    media_type = default_media_type([media], None)
    yield replace(base, body=ABSENT)
    yield replace(base, body=b"text", media_type="example/undeclared")
    yield from (replace(base, body=content, media_type=media_type) for content in _MALFORMED_JSON)
    codec = codec_for(media)
    if codec.follows_schema or media.schema.types == {"string"}:
        for body in _bodies(codec, media, rng):
            if body is not ABSENT:
                yield replace(base, body=body, media_type=media_type)


def _bodies(codec: Codec, media: Media, rng: Random) -> Iterator[Json]:
    """Each boundary of the schema, and then each file with awkward content, names and types."""
    yield from (codec.from_probe(one.value) for one in boundaries(media.schema, "request", rng))
    with suppress(NoSampleError):
        for name, field in codec.file_fields.items():
            if isinstance(base := sample(media.schema, "request", rng), dict):
                for file in _AWKWARD_FILES:
                    yield base | {name: file if field.takes_file else [file]}
