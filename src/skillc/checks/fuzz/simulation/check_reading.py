"""`read_back`: reads what a write was about, before it and after it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from math import isclose
from random import Random

from skillc.checks.fuzz.seeded import plain_name
from skillc.checks.fuzz.simulation.comparison import TIME
from skillc.checks.fuzz.simulation.context import Bug, Simulation, Trial
from skillc.checks.fuzz.simulation.history import Request, State
from skillc.checks.fuzz.simulation.pages import Paging, items_in
from skillc.checks.fuzz.simulation.requests import body_fields
from skillc.checks.fuzz.simulation.runner import plain
from skillc.core.contract.model import Operation
from skillc.core.jsonvalue import Json
from skillc.core.samples import NoSampleError
from skillc.core.wire.messages import Arguments
from skillc.core.wire.paths import PLACEHOLDER

_BOOKKEEPING = re.compile(r"updated|modified|changed|version|revision|etag", re.IGNORECASE)
_EMPTY: tuple[Json, ...] = (None, "", [], {})


@dataclass(frozen=True)
class _Seen:
    state: State
    item: dict[str, Json]
    expression: str
    """Python that finds the item in the `answer` of a saved test."""


def try_reading_back(sim: Simulation, state: State) -> None:
    call = state.last
    body, method = call.request.arguments.body, call.operation.method
    # With 202, the work is still to be done. What an upstream answers is made up by a mock.
    if not (call.succeeded and call.operation.writes) or call.status == 202 or call.request.decline:
        return
    if method == "DELETE" and sim.should_try(Trial("read", state, times=4, total=8)):
        _check_lists(sim, state)
        _check_gone(sim, state)
    elif method != "DELETE" and isinstance(body, dict) and body:
        case = frozenset((name, bool(value)) for name, value in body.items())
        if sim.should_try(Trial("read", state, 4, 24, case)):
            _check_values(sim, state)


def _route(path: str) -> str:
    return PLACEHOLDER.sub("{}", path).rstrip("/")


def _path_values(request: Request) -> list[Json]:
    return [request.arguments.path[name] for name in PLACEHOLDER.findall(request.operation.path)]


def _readers(sim: Simulation) -> list[Operation]:
    return [one for one in sim.operations if one.method == "GET" and not one.writes]


def _get(
    sim: Simulation, state: State, write: Request, reader: Operation, values: list[Json]
) -> State | None:
    """Reads as the user who wrote. None unless the skill answers from its own database."""
    names = PLACEHOLDER.findall(reader.path)
    if len(names) != len(values) or any(p.required for p in reader.parameters_in("query")):
        return None
    paging, arguments = Paging.of(reader), Arguments(path=dict(zip(names, values, strict=True)))
    if paging.size:
        arguments.query[paging.size.name] = paging.sizes[1]
    for header in (header for header in reader.parameters_in("headers") if header.required):
        arguments.headers[header.name] = write.arguments.headers.get(header.name)
    request = Request(reader, write.user, arguments, f"{write.seed}r", write.now)
    after = sim.call(state, request)
    steps = after.last.steps
    is_stored = steps and not any(step.is_remote for step in steps)
    return after if after.last.succeeded and is_stored else None


def _unwrapped(body: Json) -> tuple[Json, str]:
    """The object inside an envelope such as {"data": ...}."""
    if isinstance(body, dict) and len(body) == 1:
        ((name, inner),) = body.items()
        if isinstance(inner, dict):
            return inner, f"[{name!r}]"
    return body, ""


def _items_expression(body: Json) -> str:
    names = [k for k, v in body.items() if isinstance(v, list)] if isinstance(body, dict) else []
    return "answer.json()" + "".join(f"[{name!r}]" for name in names)


def _id_name(item: dict[str, Json], collection: str, parameter: str = "") -> str | None:
    """The field that identifies an item of this collection."""
    word = plain_name(collection.rpartition("/")[2])
    names = {plain_name(name): name for name in item}
    wanted = [plain_name(parameter), f"{word[:-1]}_id", f"{word[:-3]}y_id", "id"]
    return next((names[name] for name in wanted if name in names), None)


def _read(sim: Simulation, state: State, written: State) -> _Seen | None:
    """The thing that the last call of `written` created or changed, as `state` has it."""
    write = written.last.request
    route, values = _route(write.operation.path), _path_values(write)
    readers = {_route(reader.path): reader for reader in _readers(sim)}
    names = PLACEHOLDER.findall(write.operation.path)
    if write.operation.method == "POST" and not route.endswith("{}"):
        created, _ = _unwrapped(written.last.body)
        single = next((one for one in sim.operations if _route(one.path) == f"{route}/{{}}"), None)
        parameter = PLACEHOLDER.findall(single.path)[-1] if single else ""
        if not isinstance(created, dict) or not (name := _id_name(created, route, parameter)):
            return None
        route, values, names = f"{route}/{{}}", [*values, created[name]], [name]
    if route in readers:
        after = _get(sim, state, write, readers[route], values)
        item, inner = _unwrapped(after.last.body if after else None)
        return _Seen(after, item, f"answer.json(){inner}") if after and type(item) is dict else None
    collection = route.removesuffix("/{}")
    if collection in readers and (
        after := _get(sim, state, write, readers[collection], values[:-1])
    ):
        for index, item in enumerate(items_in(after.last.body) or ()):
            name = _id_name(item, collection, names[-1]) if isinstance(item, dict) else None
            if name and item[name] == values[-1]:
                listed = _items_expression(after.last.body)
                return _Seen(after, item, f"{listed}[{index}]")
    return None


def _check_values(sim: Simulation, state: State) -> None:
    call = state.last
    operation, sent = call.operation, _plain_fields(call.request)
    is_update = operation.method != "POST"
    # A POST that adds no row may have found the thing, and left it as it was.
    if not is_update and len(state.data.rows) <= len(state.before.data.rows):
        return
    seen = _read(sim, state, state)
    if seen is None or not sim.applies("read_back", operation):
        return
    earlier = _read(sim, state.before, state) if is_update else None
    answered, _ = _unwrapped(call.body)
    for name, value in sent.items():
        found = seen.item.get(name, value)
        if value is None or name in call.request.arguments.path or _agrees(value, found):
            continue
        # A value may be stored in a normal form, so a difference alone is no evidence.
        is_confirmed = isinstance(answered, dict) and answered.get(name) == value
        is_misplaced = isinstance(found, str) and found != "" and found in sent.values()
        is_kept = earlier is not None and not value and earlier.item.get(name) == found
        if is_confirmed or is_misplaced or is_kept or _is_ignored(sim, state, name, found):
            evidence = [f"{name} was written as {_text(value)} and is read as {_text(found)}."]
            assertion = f"assert {seen.expression}[{name!r}] == {value!r}"
            message = f"accepts a value for {name} that a read does not return"
            raise Bug("read_back", operation, message, seen.state, evidence, assertion)
    if earlier and operation.method == "PATCH":
        for name in _writable(sim, call.request):
            old, new = earlier.item.get(name), seen.item.get(name)
            is_stamp = _BOOKKEEPING.search(name) or TIME.fullmatch(str(new))
            if name not in sent and old != new and not is_stamp:
                evidence = [f"{name} was {_text(old)} before the PATCH, and is {_text(new)}."]
                assertion = f"assert {seen.expression}.get({name!r}) == {old!r}"
                message = f"changes {name}, which the request does not name"
                raise Bug("read_back", operation, message, seen.state, evidence, assertion)


def _plain_fields(request: Request) -> dict[str, Json]:
    """The body's fields, without files."""
    fields = {}
    for name, value in request.arguments.body.items():
        with suppress(TypeError):
            fields[name] = plain(value)
    return fields


def _writable(sim: Simulation, request: Request) -> Iterator[str]:
    """What a caller can set with the PATCH or at creation. Other fields may be derived."""
    route = _route(request.operation.path).removesuffix("/{}")
    for operation in sim.contract.operations.values():
        creates = operation.method == "POST" and _route(operation.path) == route
        for media in operation.body_content if creates or operation is request.operation else ():
            yield from body_fields(operation, Arguments(media_type=media.media_type))


def _is_ignored(sim: Simulation, state: State, name: str, found: Json) -> bool:
    """Whether other values for the field are accepted too, and all lead to the same reading."""
    request, readings = state.last.request, []
    schemas = body_fields(request.operation, request.arguments).get(name)
    for number in range(8) if schemas else ():
        with suppress(NoSampleError):
            value = sim.requests.made_up(schemas or [], name, Random(number))
            changed = sim.requests.put(request, ("body", name), value)
            if changed and changed.arguments != request.arguments:
                after = sim.runner.call(state.before, changed)
                seen = _read(sim, after, after) if after.last.succeeded else None
                readings.append(seen is not None and seen.item.get(name) == found)
    return bool(readings) and all(readings)


def _agrees(sent: Json, found: Json) -> bool:
    """Whether they are the same but for spelling, order, masking and added defaults."""
    if sent in _EMPTY and found in _EMPTY:
        return True
    if isinstance(sent, dict) and isinstance(found, dict):
        shared = (name for name in sent if name in found and sent[name] is not None)
        return all(_agrees(sent[name], found[name]) for name in shared)
    if isinstance(sent, list) and isinstance(found, list):
        return all(any(map(partial(_agrees, item), found)) for item in sent)
    if found not in _EMPTY and isinstance(sent, dict | list) != isinstance(found, dict | list):
        return True  # An id is read as the thing that it names.
    with suppress(TypeError, ValueError, OverflowError):
        return isclose(float(sent), float(found), rel_tol=1e-6)
    with suppress(TypeError, ValueError):
        return abs(datetime.fromisoformat(sent) - datetime.fromisoformat(found)).total_seconds() < 1
    is_masked = isinstance(found, str) and re.search(r"\*\*|•|…|\.\.\.", found)
    return bool(is_masked) or str(sent).casefold().split() == str(found).casefold().split()


def _check_gone(sim: Simulation, state: State) -> None:
    operation = state.last.operation
    skipped = sim.contract.document["x-skill"].get("fuzz", {}).get("skip_checks", {})
    if "use_after_free" in skipped or not (state.changes and operation.path.endswith("}")):
        return
    earlier = _read(sim, state.before, state)
    if earlier and sim.applies("read_back", operation):
        seen = _read(sim, state, state)
        if seen and _content(seen.item) == _content(earlier.item):
            message = f"deletes what GET {seen.state.last.operation.path} still returns"
            assertion = "assert not answer.is_success"
            if seen.state.last.operation.path.endswith("}"):  # `_check_lists` has seen the lists.
                raise Bug("read_back", operation, message, seen.state, [], assertion)


def _check_lists(sim: Simulation, state: State) -> None:
    write = state.last.request
    route, values = _route(write.operation.path), _path_values(write)
    if not route.endswith("/{}"):
        return
    collection, parameter = route.removesuffix("/{}"), PLACEHOLDER.findall(write.operation.path)[-1]
    rows = [
        {plain_name(name): value for name, value in row.values.items()}
        for row in state.before.data.without(state.data)
        if str(values[-1]) in map(str, sim.tables.key_of(row).values())
    ]

    def is_deleted(item: Json, reader: Operation) -> bool:
        name = _id_name(item, collection, parameter) if isinstance(item, dict) else None
        if not name or str(item[name]) != str(values[-1]):
            return False
        # In another list, the same id may stand for something else, or for an event about it.
        fields = {plain_name(key): value for key, value in item.items()}.items()
        is_row = any(
            2 * sum(row.get(k, ...) == v for k, v in fields) > len(item) + 1 for row in rows
        )
        return is_row or _route(reader.path) == collection

    for reader in _readers(sim):
        if not sim.tables.used_by(reader) & sim.tables.used_by(write.operation):
            continue
        known = (rows[0] if rows else {}) | {
            plain_name(name): value for name, value in write.arguments.path.items()
        }
        names = [plain_name(name) for name in PLACEHOLDER.findall(reader.path)]
        given = values[:-1] if _route(reader.path) == collection else list(map(known.get, names))
        earlier = None if None in given else _get(sim, state.before, write, reader, given)
        listed = (items_in(earlier.last.body) or []) if earlier else []
        for item in (item for item in listed if is_deleted(item, reader)):
            after = _get(sim, state, write, reader, given)
            if not (after and sim.applies("read_back", write.operation)):
                continue
            # An item that shows its deletion, as by a status, may stay in the list.
            if _content(item) in map(_content, items_in(after.last.body) or ()):
                name = _id_name(item, collection, parameter)
                evidence = [f"The list still holds {_text(item)}"]
                ids = f"[item[{name!r}] for item in {_items_expression(after.last.body)}]"
                assertion = f"assert {item[name]!r} not in {ids}"
                message = f"deletes what GET {reader.path} still lists"
                raise Bug("read_back", write.operation, message, after, evidence, assertion)


def _content(item: Json) -> Json:
    if not isinstance(item, dict):
        return item
    return {name: value for name, value in item.items() if not _BOOKKEEPING.search(name)}


def _text(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
