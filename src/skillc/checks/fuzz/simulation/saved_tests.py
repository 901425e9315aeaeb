"""Writes a bug's story as a pytest test on `skill_client`."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from textwrap import indent
from urllib.parse import quote

from skillc.checks.fuzz.simulation.context import Bug, Simulation
from skillc.checks.fuzz.simulation.history import Exchange, State
from skillc.checks.fuzz.simulation.runner import plain
from skillc.checks.fuzz.simulation.scheduling import Point
from skillc.compiler.codegen.rendering import tidied
from skillc.core.contract.model import is_json
from skillc.core.jsonvalue import Json
from skillc.core.wire.client import encode_request
from skillc.runtime.caller import Caller

_ID_NAME = re.compile(r"(id|key|code|token|number|ref|reference)$", re.IGNORECASE)
_MIN_ID_LENGTH = 8


class _Code(str):
    """Python source, which `repr` leaves as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def saved_test(sim: Simulation, bug: Bug) -> str:
    options = {"postgres": True} if sim.runner.on_postgres else {}
    settings = sim.contract.document["x-skill"].get("fuzz", {}).get("settings")
    start = _call("skill_client", sim.contract.skill_id, **options, settings=plain(settings))
    lines = [f"client = {start}", *_Writer(sim, bug).lines()]
    body = indent(_without_unused_names("\n".join(lines)), "    ")
    title = f"{bug.operation.method} {bug.operation.path}: {bug.message}"
    header = (
        f"# Found by `skillc fuzz`. {ascii(title)[1:-1]}\n\nfrom skillc.testing import Reply\n\n"
    )
    module = f"{header}def test_{bug.operation.name}_{bug.check}(skill_client):\n{body}\n"
    return tidied({"test.py": module})["test.py"]


def _without_unused_names(code: str) -> str:
    def kept(assignment: re.Match[str]) -> str:
        name = assignment[1].partition(",")[0]
        return assignment[0] if re.search(rf"\b{name}\.", code) else ""

    return re.sub(r"^(answer(?:_\d+)?|first, second) = ", kept, code, flags=re.MULTILINE)


class _Writer:
    def __init__(self, sim: Simulation, bug: Bug) -> None:
        self._sim, self._bug = sim, bug
        self._user: Caller | None = None
        self._made: dict[str, _Code] = {}
        """For each id that a call made up, the expression that reads it from that call's answer."""

    def lines(self) -> Iterator[str]:
        bug, history = self._bug, self._bug.state.history
        if bug.check == "paging":  # The assertion follows the pages itself.
            while history and history[-1].last.operation is bug.operation:
                history = history[:-1]
        for number, state in enumerate(history, 1):
            yield ""
            is_last = state is bug.state
            if is_last and re.search(r"\bbefore[\[\n]", f"{bug.assertion}\n"):
                yield "before = client.tables()"
            declines = [call.request.decline for call in state.exchanges if call.request.decline]
            for name, reply in declines:
                answer = _call("Reply", reply.status, plain(reply.body), plain(reply.headers))
                yield _script(name, _Code(answer))
            if len(state.exchanges) > 1:
                yield from self._overlap(state)
            else:
                yield from self._single(state, "answer" if is_last else f"answer_{number}")
            yield from (_script(name) for name, _ in declines)
        if bug.check == "paging":
            yield from self._act_as(bug.state.last.request.user)
        assertion = re.sub(r"'(/[^'\\]*)'", lambda path: repr(self._url(path[1])), bug.assertion)
        for value, code in self._made.items():
            assertion = assertion.replace(repr(value), code)
        yield from ("", assertion)

    def _single(self, state: State, variable: str) -> Iterator[str]:
        call = state.last
        yield from self._act_as(call.request.user)
        is_new = len(state.data.rows) > len(state.before.data.rows)
        if is_new and not self._sim.runner.uses_real_clock:
            now, seed = call.request.pinned
            yield _call("client.pin", datetime.fromtimestamp(now, UTC).isoformat(), seed)
        if fault := call.fault:
            yield _call(f"client.{fault.kind}", *_point(fault.at))
        yield f"{variable} = {self._request(call)}"
        known = {str(value) for row in state.before.data.rows for value in row.values.values()}
        for name, value in call.body.items() if isinstance(call.body, dict) else ():
            is_id = _ID_NAME.search(name) and type(value) is str and len(value) >= _MIN_ID_LENGTH
            if (
                is_id
                and name.isidentifier()
                and is_new
                and value not in known | call.request.values
            ):
                self._made.setdefault(value, _Code(f"{variable}.json()[{name!r}]"))

    def _overlap(self, state: State) -> Iterator[str]:
        first, second = state.exchanges
        yield from self._act_as(first.request.user)
        calls = [_Code(f"lambda: {self._request(call)}") for call in (first, second)]
        if second.request.user is not first.request.user:
            yield "\ndef as_another_user():"
            body = [*self._act_as(second.request.user), f"return {self._request(second)}"]
            yield indent("\n".join(body), "    ") + "\n"
            calls[1] = _Code("as_another_user")
        pauses = {turn.call: turn.step.point for turn in state.turns if turn.has_paused}
        before, until = (
            (point.name if point.occurrence == 1 else tuple(point)) if point else None
            for point in map(pauses.get, (0, 1))
        )
        yield "first, second = " + _call("client.overlap", *calls, before=before, until=until)

    def _act_as(self, user: Caller) -> Iterator[str]:
        if user is not self._user:
            yield _call("client.act_as", user.user_id, claims=plain(dict(user.claims)) or None)
        self._user = user

    def _request(self, call: Exchange) -> str:
        encoded = encode_request(call.operation, call.request.arguments)
        headers, options = dict(encoded.headers), {}
        if encoded.body and is_json(headers["Content-Type"]):
            options["json"] = self._with_references(json.loads(encoded.body))
            if headers["Content-Type"] == "application/json":
                del headers["Content-Type"]
        elif encoded.body:
            options["content"] = encoded.body
        url, method = self._url(encoded.target), encoded.method.lower()
        if method in ("post", "put", "patch") or (method in ("get", "delete") and not options):
            return _call(f"client.{method}", url, **options, headers=headers or None)
        return _call("client.request", encoded.method, url, **options, headers=headers or None)

    def _url(self, target: str) -> str:
        template = target
        for value, code in self._made.items():
            template = template.replace(quote(value, safe=""), f"{{{code}}}")
        return _Code(f'f"{template}"') if template != target else target

    def _with_references(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {name: self._with_references(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return list(map(self._with_references, value))
        return self._made.get(value, value) if isinstance(value, str) else value


def _point(point: Point | None) -> tuple[object, ...]:
    return () if point is None else (point.name if point.occurrence == 1 else tuple(point),)


def _script(name: str, *outcomes: _Code) -> str:
    upstream, _, operation = name.partition(".")
    return _call(f"client.upstreams[{upstream!r}].answer", operation, *outcomes)


def _call(function: str, *arguments: object, **options: object) -> str:
    """Options that are None are left out."""
    named = (f"{name}={value!r}" for name, value in options.items() if value is not None)
    return f"{function}({', '.join([*map(repr, arguments), *named])})"
