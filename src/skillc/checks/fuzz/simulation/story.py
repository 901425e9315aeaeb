"""Tells a bug as the calls that lead to it, and what was wrong at the end."""

import json
from collections.abc import Iterator

from skillc.checks.fuzz.simulation.context import Bug
from skillc.checks.fuzz.simulation.history import Exchange, State, idempotency_keys
from skillc.checks.fuzz.simulation.scheduling import BEGIN, COMMIT, Step
from skillc.core.wire.client import encode_request

_MAX_LENGTH = 300
_FAULTS = {
    "fail": "{} fails",
    "lose_reply": "{} is carried out, but its reply is lost",
    "crash": "the process stops before {}",
}


def story(bug: Bug) -> str:
    lines = []
    for number, state in enumerate(bug.state.history, 1):
        first, *more = _overlap(state) if len(state.exchanges) > 1 else _call(state.last)
        lines += [f"{number}. {first}", *(f"   {line}" for line in more)]
    return "\n".join([*lines, *map(_cut, filter(None, bug.evidence))])


def _call(call: Exchange) -> Iterator[str]:
    yield _request(call)
    yield from _decline(call)
    if fault := call.fault:
        step = next((_step(step) for step in call.steps if step.point == fault.at), "it answers")
        yield _FAULTS[fault.kind].format(step)
    if not (fault and fault.kind == "crash"):
        yield _answer(call)


def _overlap(state: State) -> Iterator[str]:
    names = "the first call", "the second call"
    yield _request(state.exchanges[0])
    has_started = False
    for turn in (turn for turn in state.turns if turn.has_paused):
        yield f"{names[turn.call]} is overtaken before {_step(turn.step)}"
        if not has_started:
            yield f"meanwhile, {_request(state.last)}"
        has_started = True
    if not has_started:
        yield f"then {_request(state.last)}"
    for name, call in zip(names, state.exchanges, strict=True):
        yield from _decline(call)
        yield f"{name} {_answer(call)}"


def _request(call: Exchange) -> str:
    request = call.request
    encoded = encode_request(call.operation, request.arguments)
    words = [request.user.user_id, "retries" if request.attempt else "calls", encoded.method]
    words += [encoded.target, _cut((encoded.body or b"").decode(errors="replace"))]
    keys = idempotency_keys(request.arguments)
    words += (f"({name}: {keys[name]})" for name in request.arguments.headers if name in keys)
    return " ".join(filter(None, words))


def _decline(call: Exchange) -> Iterator[str]:
    decline = call.request.decline
    for step in call.steps:
        if decline and step.point == (decline.name, 1):
            yield f"{_step(step)} is refused with {decline.reply.status}"


def _step(step: Step) -> str:
    names = {BEGIN: "the transaction", COMMIT: "the commit"}
    name = names.get(step.point.name, step.point.name)
    number = f" (use {step.point.occurrence})" if step.point.occurrence > 1 else ""
    return f"{name}{number} at {step.place}" if step.place else name + number


def _answer(call: Exchange) -> str:
    body = "" if call.body is None else json.dumps(call.body, ensure_ascii=False)
    return f"answers {call.status} {call.code or _cut(body)}".rstrip()


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_LENGTH or "\n" in text else f"{text[:_MAX_LENGTH]}..."
