"""What a worker reports about a failed call or a violation of the sandbox's rules.

These reports end up in the log, and a handler can forge them. So the gateway keeps only what
looks like a name or a source location, and only error messages that it wrote itself.
"""

import re
from collections.abc import Collection, Iterator, Mapping

from skillc.core.contract.model import LOCATIONS, Contract
from skillc.core.jsonvalue import ABSENT, Json, lookup
from skillc.core.schema.issues import ValidationIssue
from skillc.core.wire.messages import Arguments
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import validation_failed
from skillc.gateway.sandbox.frames import BadFrame
from skillc.gateway.sandbox.messages import EFFECT_ERRORS
from skillc.runtime.audit import masking
from skillc.runtime.models.scalars import FORMATTED, InvalidValue
from skillc.runtime.pipeline.tasks import MAX_PLACES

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
_CODES = ("not_implemented", "invalid_response", *(kind.code for kind in EFFECT_ERRORS.values()))
_NAME = re.compile(r"[\w./<>:+-]{1,300}")
_BUNDLE_FOLDER = re.compile(r".*/skillc-bundles-\w+/\w+/")
_SUMMARY = re.compile(r"<string:[0-9]{1,12}>")
_NOT_JSON = re.compile(r"is not JSON: [A-Za-z_ ,]{1,100}")


def pack_failure(problem: Problem) -> list[Json]:
    cause = None
    if error := problem.__cause__:
        cause = masking.mask_exception(error) | {"unmasked": masking.exception_messages(error)}
    return [problem.code, [[list(issue.path), issue.message] for issue in problem.issues], cause]


def read_failure(
    packed: Json, contract: Contract, arguments: Arguments, sent_errors: Collection[str]
) -> Problem:
    match packed:
        case ["validation_failed", list(reported), _] if reported:
            issues = [
                _confirm_issue(issue, arguments) for issue in reported[: contract.limits.errors]
            ]
            return validation_failed(contract, issues)
        case ["invalid_response", [[_, str(message)]], _]:
            shown = message if _NOT_JSON.fullmatch(message) else "is not JSON"
            return Problem("invalid_response", issues=[ValidationIssue(("body",), "json", shown)])
        case [code, _, dict(cause)] if code in _CODES:
            exception = _read_exception(cause, sent_errors)
            if causes := [
                _read_exception(inner, sent_errors) for inner in _objects(cause, "causes")
            ]:
                exception["causes"] = causes[: masking.MAX_CAUSES]
            problem = Problem(code, evidence={"exception": exception})
            if isinstance(messages := cause.get("unmasked"), list):
                problem.exception_messages = [text for text in messages if isinstance(text, str)]
            return problem
        case [code, _, None] if code in _CODES:
            return Problem(code)
    raise BadFrame("a failure has the wrong shape")


def read_places(reported: list[Json]) -> list[str]:
    """Reads `file:line` texts, and makes each file relative to the bundle."""
    return [_BUNDLE_FOLDER.sub("", _read_name(place)) for place in reported[:MAX_PLACES]]


def read_violation(reported: Json) -> dict[str, str]:
    match reported:
        case {"rule": str(rule)} if rule in _RULE_MESSAGES:
            return {
                key: _read_name(reported[key])
                for key in ("rule", "attempt", "place")
                if key in reported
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


def _confirm_issue(reported: Json, arguments: Arguments) -> ValidationIssue:
    """Takes only the path from the worker and finds the issue again, since the caller sees it."""
    match reported:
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


def _read_exception(reported: dict[str, Json], sent_errors: Collection[str]) -> dict[str, Json]:
    message = reported.get("message")
    is_safe = isinstance(message, str) and (message in sent_errors or _SUMMARY.fullmatch(message))
    frames = [
        {
            "file": _BUNDLE_FOLDER.sub("", _read_name(frame.get("file"))),
            "line": line if type(line := frame.get("line")) is int and 0 < line < 10**6 else None,
            "function": _read_name(frame.get("function")),
        }
        for frame in list(_objects(reported, "frames"))[-masking.MAX_FRAMES :]
    ]
    return {
        "type": _read_name(reported.get("type")),
        "message": message if is_safe else masking.summary(message),
        "frames": frames,
    }


def _objects(owner: dict[str, Json], key: str) -> Iterator[dict[str, Json]]:
    listed = owner.get(key)
    return (item for item in (listed[:100] if type(listed) is list else ()) if type(item) is dict)


def _read_name(reported: Json) -> str:
    return (
        reported
        if isinstance(reported, str) and _NAME.fullmatch(reported)
        else f"{masking.summary(reported)}"
    )
