"""Packs calls, replies and effects into frames, and unpacks them on the other side.

The gateway sends a worker:

    ["call", operation, call id, ...]
    ["result" or "error", effect id, value]

A worker sends the gateway:

    ["started", pid]
    ["effect", call id, effect id, kind, name, arguments]
    ["cancel", call id, effect id]
    ["abandoned", call id, where the handler started tasks that it did not wait for]
    ["reply" or "failed", call id, value, whether the handler left something running]
    ["violation", the rule that was broken]
"""

import msgspec

from skillc.core.jsonvalue import ABSENT, Json, lookup
from skillc.core.wire.forms import files_in, has_files, without_files
from skillc.core.wire.messages import Arguments, File, Reply
from skillc.core.wire.problems import Problem
from skillc.gateway.sandbox.frames import BadFrame, encode_plain
from skillc.runtime.effects import port
from skillc.runtime.pipeline.calls import Call

PID_BYTES = 8
TEMP_NAME_BYTES = 16
EFFECTS_IN_FLIGHT = 64

EFFECT_ERRORS: dict[str, type[port.EffectError]] = {
    name: kind
    for name, kind in vars(port).items()
    if isinstance(kind, type) and issubclass(kind, port.EffectError)
}


def encode_call(name: str, call: Call, arguments: Arguments) -> bytes:
    """Passes on a JSON body's own bytes if its numbers are too short to be rounded."""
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
    """Leaves out `form`. Each side decodes it from the body, so the two cannot differ."""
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
    """Packs the fields and each file's path, name, type and size. The blob has the contents."""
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


def pack_effect_error(error: port.EffectError | Problem) -> tuple[list[Json], bytes]:
    if isinstance(error, Problem):
        return ["Problem", [error.code], [error.detail]], b""
    known = (kind.__name__ for kind in type(error).__mro__ if kind.__name__ in EFFECT_ERRORS)
    packed = [pack_body(argument) for argument in error.args]  # One may be an upstream's body.
    return [next(known), *(value for value, _ in packed)], b"".join(blob for _, blob in packed)


def unpack_effect_error(packed: list[Json], blob: bytes) -> Exception:
    name, arguments = packed[0], [unpack_body(item, blob) for item in packed[1:]]
    return Problem(*arguments) if name == "Problem" else EFFECT_ERRORS[name](*arguments)
