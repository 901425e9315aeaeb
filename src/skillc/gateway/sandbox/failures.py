"""Errors on their way into and out of the sandbox.

A worker's account of its failure ends up in the log, so the gateway keeps only what has the shape
of a name or a place, and only those messages that it wrote itself.
"""

import re
from collections.abc import Collection, Iterator, Mapping

from skillc.audit import masking
from skillc.contract.model import LOCATIONS, Contract
from skillc.effects import port
from skillc.gateway.sandbox.frames import BadFrame, pack_body, unpack_body
from skillc.jsonvalue import Json, lookup
from skillc.runtime.scalars import FORMATTED, InvalidValue
from skillc.schema.issues import ValidationIssue
from skillc.wire.messages import Arguments
from skillc.wire.problems import Problem
from skillc.wire.validation import validation_failed

_BROKEN_RULES = {
    "network": "the skill tried to use the network",
    "files": "the skill tried to change a file, or to read one outside its bundle and libraries",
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


def pack_effect_error(error: port.EffectError | Problem) -> tuple[list[Json], bytes]:
    if isinstance(error, Problem):
        return ["Problem", [error.code], [error.detail]], b""
    known = (kind.__name__ for kind in type(error).__mro__ if kind.__name__ in _EFFECT_ERRORS)
    packed = [pack_body(each) for each in error.args]  # One may be an upstream's body.
    return [next(known), *(value for value, _ in packed)], b"".join(blob for _, blob in packed)


def unpack_effect_error(packed: list[Json], blob: bytes) -> Exception:
    name, arguments = packed[0], [unpack_body(each, blob) for each in packed[1:]]
    return Problem(*arguments) if name == "Problem" else _EFFECT_ERRORS[name](*arguments)


def pack_failure(problem: Problem) -> list[Json]:
    cause = masking.mask_exception(problem.__cause__) if problem.__cause__ else None
    return [problem.code, [[list(each.path), each.message] for each in problem.issues], cause]


def read_failure(
    packed: Json, contract: Contract, arguments: Arguments, told: Collection[str]
) -> Problem:
    match packed:
        case ["validation_failed", list(claims), _] if claims:
            issues = [_confirmed(claim, arguments) for claim in claims[: contract.limits.errors]]
            return validation_failed(contract, issues)
        case ["invalid_response", [[_, str(message)]], _]:
            shown = message if _NOT_JSON.fullmatch(message) else "is not JSON"
            return Problem("invalid_response", issues=[ValidationIssue(("body",), "json", shown)])
        case [code, _, dict(cause)] if code in _CODES:
            exception = _exception(cause, told)
            if causes := [_exception(each, told) for each in _objects(cause, "causes")]:
                exception["causes"] = causes[: masking.MAX_CAUSES]
            return Problem(code, evidence={"exception": exception})
        case [code, _, None] if code in _CODES:
            return Problem(code)
    raise BadFrame("a failure has the wrong shape")


def read_violation(claim: Json) -> dict[str, str]:
    match claim:
        case {"rule": str(rule)} if rule in _BROKEN_RULES:
            return {key: _name(claim[key]) for key in ("rule", "attempt", "place") if key in claim}
    raise BadFrame("a violation has the wrong shape")


def describe(violation: Mapping[str, str]) -> str:
    facts = " at ".join(violation[key] for key in ("attempt", "place") if key in violation)
    return _BROKEN_RULES[violation["rule"]] + (f" ({facts})" if facts else "")


def violation_problem(violation: Mapping[str, str]) -> Problem:
    detail = f"The sandbox ended the call: {describe(violation)}."
    return Problem("handler_failed", detail, evidence={"violation": dict(violation)})


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:1000])


def _confirmed(claim: Json, arguments: Arguments) -> ValidationIssue:
    """This fault goes to the caller. A worker may say where it is; what it is, is found here."""
    match claim:
        case [[place, *below], _] if place == "body" or place in LOCATIONS:
            try:
                value = lookup(getattr(arguments, place), below)
                for shape, convert in FORMATTED.values():
                    if shape.fullmatch(value):
                        convert(value)
            except InvalidValue as error:
                return error.issues[0].below(place, *below)
            except (LookupError, TypeError, ValueError):
                pass
    raise BadFrame("a fault is not in the request")


def _exception(claim: dict[str, Json], told: Collection[str]) -> dict[str, Json]:
    message = claim.get("message")
    is_safe = isinstance(message, str) and (message in told or _SUMMARY.fullmatch(message))
    frames = [
        {
            "file": _BUNDLE_FOLDER.sub("", _name(frame.get("file"))),
            "line": line if type(line := frame.get("line")) is int and 0 < line < 10**6 else None,
            "function": _name(frame.get("function")),
        }
        for frame in list(_objects(claim, "frames"))[-masking.MAX_FRAMES :]
    ]
    return {
        "type": _name(claim.get("type")),
        "message": message if is_safe else masking.summary(message),
        "frames": frames,
    }


def _objects(owner: dict[str, Json], key: str) -> Iterator[dict[str, Json]]:
    listed = owner.get(key)
    return (each for each in (listed[:100] if type(listed) is list else ()) if type(each) is dict)


def _name(claim: Json) -> str:
    return (
        claim if isinstance(claim, str) and _NAME.fullmatch(claim) else f"{masking.summary(claim)}"
    )
