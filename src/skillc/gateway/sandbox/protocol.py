"""The messages between the gateway and the sandbox's processes.

A frame is a JSON array, followed by optional bytes. A Decimal is written with a capital E and a
float never is, so both keep their type.

A worker's report of a failure ends up in the log, and is not trusted. The gateway keeps only
what looks like a name or a source location, and only error messages that it wrote itself.
"""

import asyncio
import re
import struct
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import cast

import msgspec

from skillc.core.contract.model import LOCATIONS, Contract
from skillc.core.jsonvalue import (
    ABSENT,
    DEFAULT_DEPTH,
    Json,
    MalformedJsonError,
    ensure_plain,
    is_within_limits,
    lookup,
)
from skillc.core.schema.issues import ValidationIssue
from skillc.core.wire.forms import files_in, has_files, without_files
from skillc.core.wire.messages import Arguments, File, Reply
from skillc.core.wire.offload import LARGE_BYTES
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import validation_failed
from skillc.runtime.audit import masking
from skillc.runtime.effects import port
from skillc.runtime.models.scalars import FORMATTED, InvalidValue
from skillc.runtime.pipeline.calls import Call
from skillc.runtime.pipeline.tasks import MAX_PLACES

PID_BYTES = 8
TEMP_NAME_BYTES = 16
EFFECTS_IN_FLIGHT = 64

_HEADER = struct.Struct("!II")
_MAX_DEPTH = 10_000
_MAX_DIGITS = 4300  # Python refuses to read longer integers.

_RULE_MESSAGES = {
    "network": "the skill tried to use the network",
    "files": "the skill tried to change a file, or to read one outside its bundle and libraries",
    "temp": "the skill's temporary files need a larger x-skill.limits.temp_bytes",
    "subprocess": "the skill tried to start or signal a process",
    "eval": "the skill tried to use eval, exec or compile",
    "memory": "the skill ran out of memory",
    "crash": "the skill's process crashed",
    "protocol": "the skill's process broke the sandbox's protocol",
}
_EFFECT_ERRORS: dict[str, type[port.EffectError]] = {
    name: kind
    for name, kind in vars(port).items()
    if isinstance(kind, type) and issubclass(kind, port.EffectError)
}
_CODES = ("not_implemented", "invalid_response", *(kind.code for kind in _EFFECT_ERRORS.values()))
_NAME = re.compile(r"[\w./<>:+-]{1,300}")
_BUNDLE_FOLDER = re.compile(r".*/skillc-bundles-\w+/\w+/")
_SUMMARY = re.compile(r"<string:[0-9]{1,12}>")
_NOT_JSON = re.compile(r"is not JSON: [A-Za-z_ ,]{1,100}")


class BadFrame(Exception):
    """The message says what is wrong without quoting the frame."""


class FrameTooLarge(BadFrame):
    pass


def encode(message: list[Json], blob: bytes = b"") -> bytes:
    """Raises ValueError or TypeError for what is not JSON, which msgspec would convert."""
    ensure_plain(message, depth=_MAX_DEPTH, digits=_MAX_DIGITS)
    return encode_plain(message, blob)


def encode_plain(message: list[Json], blob: bytes = b"") -> bytes:
    """For a message that is known to be plain JSON."""
    data = _ENCODER.encode(message)
    return b"".join((_HEADER.pack(len(data), len(blob)), data, blob))


def decode(data: bytes, depth: int | None) -> list[Json]:
    """`depth` limits a message that is not trusted."""
    try:
        message = _DECODER.decode(data)
        if depth and not is_within_limits(data, depth, _MAX_DIGITS):
            ensure_plain(message, depth=depth, digits=_MAX_DIGITS)
    except MalformedJsonError as error:
        raise BadFrame(str(error)) from None
    except (ValueError, ArithmeticError, RecursionError):
        raise BadFrame("a message is not JSON") from None
    if type(message) is not list:
        raise BadFrame("a message is not an array")
    return message


def decode_packet(frame: bytes) -> tuple[list[Json], bytes]:
    """For one whole frame from the gateway."""
    text_end = _HEADER.size + _HEADER.unpack_from(frame)[0]
    return _DECODER.decode(frame[_HEADER.size : text_end]), frame[text_end:]


def encode_call(name: str, call: Call, arguments: Arguments) -> bytes:
    """A body that any parser reads exactly goes on as the caller sent it."""
    if blob := arguments.short_json:
        body: Json = "json"
    else:
        body, blob = pack_body(arguments.body)
    places = (arguments.path, arguments.query, arguments.headers, arguments.cookies)
    scopes = None if call.scopes is None else list(call.scopes)
    caller = (call.user_id, scopes, dict(call.claims) if call.claims else None)
    context = (call.read_only, dict(call.settings), call.pinned)
    media = (arguments.media_type, arguments.accept)
    return encode_plain(["call", name, call.call_id, body, places, media, caller, context], blob)


def unpack_call(message: list[Json], blob: bytes, effects: port.Effects) -> tuple[Call, Arguments]:
    """The gateway is trusted, so this checks nothing."""
    _, _, call_id, body, places, (media_type, accept), (user_id, scopes, claims), context = message
    read_only, settings, pinned = context
    body = msgspec.json.decode(blob) if body == "json" else unpack_body(body, blob)
    call = Call(call_id, user_id, read_only, settings, effects, scopes, claims, pinned=pinned)
    path, query, headers, cookies = places
    return call, Arguments(body, path, query, headers, cookies, media_type, accept=accept)


def pack_arguments(arguments: Arguments) -> tuple[list[Json], bytes]:
    """Without `form`: each side decodes it from the body, so the two cannot differ."""
    body, blob = (_pack_form if has_files(arguments.body) else pack_body)(arguments.body)
    places = (arguments.path, arguments.query, arguments.headers, arguments.cookies)
    return [body, *places, arguments.media_type, arguments.accept], blob


def unpack_arguments(packed: Json, blob: bytes) -> Arguments:
    match packed:
        case [
            body,
            dict(path),
            dict(query),
            dict(headers),
            dict(cookies),
            str() | None as media,
            str(accept),
        ]:
            match body:
                case ["form", dict(form), list(files)]:
                    body = _unpack_form(form, files, blob)
                case _:
                    body = unpack_body(body, blob)
            return Arguments(body, path, query, headers, cookies, media, accept=accept)
    raise BadFrame("arguments have the wrong shape")


def pack_reply(reply: Reply) -> tuple[list[Json], bytes]:
    body, blob = pack_body(reply.body)
    return [reply.status, body, reply.headers, reply.media_type, reply.used_claims], blob


def unpack_reply(packed: Json, blob: bytes) -> Reply:
    match packed:
        # Class and mapping patterns would take as long as parsing the frame.
        case [status, body, headers, media_type, *used] if (
            isinstance(status, int)
            and type(headers) is dict
            and (media_type is None or type(media_type) is str)
        ):
            return Reply(
                status, unpack_body(body, blob), headers, media_type, used_claims=any(used)
            )
    raise BadFrame("a reply has the wrong shape")


class Channel(asyncio.Protocol):
    """One end of a stream of frames. A frame over `limit` bytes is refused unread."""

    def __init__(self, limit: int, depth: int | None = DEFAULT_DEPTH) -> None:
        self._limit, self._depth = limit, depth
        self._unread = bytearray()
        self._frame_bytes = 0
        """The size of the frame that is being received."""
        self._decoding: asyncio.Task[None] | None = None
        """While this is set, later frames wait."""
        self._transport: asyncio.Transport | None = None

    def frame_received(self, message: list[Json], blob: bytes) -> None:
        raise NotImplementedError

    def large_frame_received(self, text: bytes, blob: bytes) -> None:
        self.frame_received(decode(text, self._depth), blob)

    def frame_refused(self, error: BadFrame) -> None:
        raise NotImplementedError

    def send(self, frame: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(frame)

    def disconnect(self) -> None:
        if self._transport:
            self._transport.abort()
        self._transport = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        """Most reads are one whole frame, which then needs no buffer."""
        if self._unread:
            self._unread += data
        unread, start = self._unread or data, 0
        try:
            while len(unread) - start >= _HEADER.size and self._transport and not self._decoding:
                text_size, blob_size = _HEADER.unpack_from(unread, start)
                if text_size + blob_size > self._limit:
                    raise FrameTooLarge(f"a message has more than {self._limit} bytes")
                text_end = start + _HEADER.size + text_size
                if len(unread) < (end := text_end + blob_size):
                    break
                text, blob = (
                    bytes(unread[start + _HEADER.size : text_end]),
                    bytes(unread[text_end:end]),
                )
                start, self._frame_bytes = end, text_size + blob_size
                if text_size > LARGE_BYTES:
                    self.large_frame_received(text, blob)
                else:
                    self.frame_received(decode(text, self._depth), blob)
        except BadFrame as error:
            self.frame_refused(error)
        if unread is self._unread:
            del self._unread[:start]
        elif start < len(data):
            self._unread += data[start:]


def pack_payload(payload: port.Payload) -> tuple[Json, bytes]:
    """Packs an effect's arguments or result, with a tag for their type."""
    if isinstance(payload, Arguments):
        tag, (packed, blob) = "arguments", pack_arguments(payload)
    elif isinstance(payload, Reply):
        tag, (packed, blob) = "reply", pack_reply(payload)
    else:
        return pack_body(payload)
    return [tag, packed], blob


def unpack_payload(packed: Json, blob: bytes) -> port.Payload:
    match packed:
        case ["arguments", arguments]:
            return unpack_arguments(arguments, blob)
        case ["reply", reply]:
            return unpack_reply(reply, blob)
    return unpack_body(packed, blob)


def pack_body(body: Json) -> tuple[Json, bytes]:
    if isinstance(body, bytes):
        return "bytes", body
    return ("absent" if body is ABSENT else [body]), b""


def unpack_body(packed: Json, blob: bytes) -> Json:
    match packed:
        case [value]:
            return value
        case "bytes":
            return blob
        case "absent":
            return ABSENT
    raise BadFrame("a body has the wrong shape")


def _pack_form(form: dict[str, Json]) -> tuple[Json, bytes]:
    """The fields without their files, each file's place and facts, and all their contents."""
    found = list(files_in(form))
    files = [[*path, file.filename, file.media_type, len(file.content)] for path, file in found]
    return ["form", without_files(form), files], b"".join(file.content for _, file in found)


def _unpack_form(form: dict[str, Json], files: list[Json], blob: bytes) -> dict[str, Json]:
    start = 0
    for packed in files:
        match packed:
            case [*path, last, str() | None as name, str(media_type), int(size)] if (
                0 <= size <= len(blob) - start
            ):
                try:
                    lookup(form, path)[last] = File(blob[start : start + size], name, media_type)
                except (LookupError, TypeError, ValueError):
                    raise BadFrame("a file is not in its form") from None
                start += size
            case _:
                raise BadFrame("a file has the wrong shape")
    return form


def _write_decimal(value: Decimal) -> msgspec.Raw:
    text = str(value).upper()
    return msgspec.Raw(text if "E" in text else f"{text}E0")


def _read_fraction(text: str) -> float | Decimal:
    if "E" not in text and "e" not in text and len(text) < 100:
        return float(text)
    number = Decimal(text) if "E" in text else float(text)
    ensure_plain(number, digits=_MAX_DIGITS)
    return number


_ENCODER = msgspec.json.Encoder(decimal_format=_write_decimal)
_DECODER = msgspec.json.Decoder(float_hook=_read_fraction)


def pack_effect_error(error: port.EffectError | Problem) -> tuple[list[Json], bytes]:
    if isinstance(error, Problem):
        return ["Problem", [error.code], [error.detail]], b""
    known = (kind.__name__ for kind in type(error).__mro__ if kind.__name__ in _EFFECT_ERRORS)
    packed = [pack_body(argument) for argument in error.args]  # One may be an upstream's body.
    return [next(known), *(value for value, _ in packed)], b"".join(blob for _, blob in packed)


def unpack_effect_error(packed: list[Json], blob: bytes) -> Exception:
    name, arguments = packed[0], [unpack_body(item, blob) for item in packed[1:]]
    return Problem(*arguments) if name == "Problem" else _EFFECT_ERRORS[name](*arguments)


def pack_failure(problem: Problem) -> list[Json]:
    cause = masking.mask_exception(problem.__cause__) if problem.__cause__ else None
    return [problem.code, [[list(issue.path), issue.message] for issue in problem.issues], cause]


def read_failure(
    packed: Json, contract: Contract, arguments: Arguments, sent_messages: Collection[str]
) -> Problem:
    match packed:
        case ["validation_failed", list(claims), _] if claims:
            issues = [
                _confirm_issue(claim, arguments) for claim in claims[: contract.limits.errors]
            ]
            return validation_failed(contract, issues)
        case ["invalid_response", [[_, str(message)]], _]:
            shown = message if _NOT_JSON.fullmatch(message) else "is not JSON"
            return Problem("invalid_response", issues=[ValidationIssue(("body",), "json", shown)])
        case [code, _, dict(cause)] if code in _CODES:
            exception = _read_exception(cause, sent_messages)
            if causes := [
                _read_exception(inner, sent_messages) for inner in _objects(cause, "causes")
            ]:
                exception["causes"] = causes[: masking.MAX_CAUSES]
            return Problem(code, evidence={"exception": exception})
        case [code, _, None] if code in _CODES:
            return Problem(code)
    raise BadFrame("a failure has the wrong shape")


def read_places(claims: list[Json]) -> list[str]:
    """Files and lines, with the files relative to the bundle."""
    return [_BUNDLE_FOLDER.sub("", _read_name(claim)) for claim in claims[:MAX_PLACES]]


def read_violation(claim: Json) -> dict[str, str]:
    match claim:
        case {"rule": str(rule)} if rule in _RULE_MESSAGES:
            return {
                key: _read_name(claim[key]) for key in ("rule", "attempt", "place") if key in claim
            }
    raise BadFrame("a violation has the wrong shape")


def describe_violation(violation: Mapping[str, str]) -> str:
    facts = " at ".join(violation[key] for key in ("attempt", "place") if key in violation)
    return _RULE_MESSAGES[violation["rule"]] + (f" ({facts})" if facts else "")


def violation_problem(violation: Mapping[str, str]) -> Problem:
    detail = f"The sandbox ended the call: {describe_violation(violation)}."
    return Problem("handler_failed", detail, evidence={"violation": dict(violation)})


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text[:1000])


def _confirm_issue(claim: Json, arguments: Arguments) -> ValidationIssue:
    """The caller sees this issue, so only its path comes from the worker. It is checked here."""
    match claim:
        case [[place, *below], _] if place == "body" or place in LOCATIONS:
            try:
                is_form = place == "body" and arguments.form is not ABSENT
                value = lookup(arguments.form if is_form else getattr(arguments, place), below)
                for shape, convert in FORMATTED.values():
                    if shape.fullmatch(value):
                        convert(value)
            except InvalidValue as error:
                return error.issues[0].below(place, *below)
            except (LookupError, TypeError, ValueError):
                pass
    raise BadFrame("a reported issue is not in the request")


def _read_exception(claim: dict[str, Json], sent_messages: Collection[str]) -> dict[str, Json]:
    message = claim.get("message")
    is_safe = isinstance(message, str) and (message in sent_messages or _SUMMARY.fullmatch(message))
    frames = [
        {
            "file": _BUNDLE_FOLDER.sub("", _read_name(frame.get("file"))),
            "line": line if type(line := frame.get("line")) is int and 0 < line < 10**6 else None,
            "function": _read_name(frame.get("function")),
        }
        for frame in list(_objects(claim, "frames"))[-masking.MAX_FRAMES :]
    ]
    return {
        "type": _read_name(claim.get("type")),
        "message": message if is_safe else masking.summary(message),
        "frames": frames,
    }


def _objects(owner: dict[str, Json], key: str) -> Iterator[dict[str, Json]]:
    listed = owner.get(key)
    return (item for item in (listed[:100] if type(listed) is list else ()) if type(item) is dict)


def _read_name(claim: Json) -> str:
    return (
        claim if isinstance(claim, str) and _NAME.fullmatch(claim) else f"{masking.summary(claim)}"
    )
