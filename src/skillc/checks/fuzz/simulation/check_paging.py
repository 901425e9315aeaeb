"""`paging`: the items must be the same, however small the pages are."""

import json
from collections import Counter
from dataclasses import replace

from skillc.checks.fuzz.simulation.context import Bug, Simulation, Trial
from skillc.checks.fuzz.simulation.history import Request, State
from skillc.checks.fuzz.simulation.pages import Paging, items_in
from skillc.core.jsonvalue import Json
from skillc.core.wire.client import encode_request

_MAX_PAGES = 30
_TWINS = 2
_MAX_TWINS = 60


def try_paging(sim: Simulation, state: State) -> None:
    call, paging = state.last, Paging.of(state.last.operation)
    is_stored = not any(step.is_remote for step in call.steps) and not state.changes
    if not (paging.cursors and call.succeeded and is_stored and items_in(call.body)):
        return
    request, before = call.request, state.before
    creations = [
        past.last.request
        for past in before.history
        if past.last.request.user is request.user
        and len(past.data.rows) > len(past.before.data.rows)
    ]
    case = frozenset(request.arguments.query), creations[-1].operation if creations else None
    if not sim.should_try(Trial("paging", state, 2, 12 if paging.size else 3, case)):
        return
    _check(sim, before, request, paging)
    if creations:
        for number in range(_TWINS if paging.size else _MAX_TWINS):
            before = _with_tie(sim, before, creations[-1], f"tie {number}")
        _check(sim, before, request, paging)


def _with_tie(sim: Simulation, state: State, creation: Request, label: str) -> State:
    """Adds a row at the same moment, and with the same values unless they must be unique."""
    other = sim.requests.build(state, creation.operation, label, creation.user, like=creation)
    for request in filter(None, [sim.requests.twin(creation, label), other]):
        after = sim.call(state, replace(request, now=creation.now))
        if len(after.data.rows) > len(state.data.rows):
            return after
    return state


def _check(sim: Simulation, state: State, request: Request, paging: Paging) -> None:
    query = dict(request.arguments.query)
    if paging.size is None:
        if walked := _walk(sim, state, request, paging, query):
            _compare(sim, walked, query, None, Counter(set(walked[1])))
        return
    (smallest, largest), name = paging.sizes, paging.size.name
    if whole := _walk(sim, state, request, paging, query | {name: largest}):
        first = max(smallest, whole[1].total() // 8)
        for size in range(first, min(first + 2, largest, whole[1].total())):
            if walked := _walk(sim, state, request, paging, query | {name: size}):
                _compare(sim, walked, query | {name: size}, query | {name: largest}, whole[1])


def _walk(
    sim: Simulation, state: State, request: Request, paging: Paging, query: dict[str, Json]
) -> tuple[State, Counter[str], int] | None:
    """The last state, the items and the number of pages. None if the cursor cannot be followed."""
    items, asked = Counter[str](), [query]
    while len(asked) <= _MAX_PAGES:
        state = sim.call(state, replace(request, arguments=replace(request.arguments, query=query)))
        page = items_in(state.last.body) if state.last.succeeded else None
        if page is None:
            return None
        items.update(json.dumps(item, sort_keys=True, ensure_ascii=False) for item in page)
        try:
            following = paging.next_query(query, state.last.body, state.last.headers)
        except LookupError:
            return None
        # A cursor that leads back to itself is followed once, to show the repeat.
        if following is None or asked.count(following) > bool(page):
            return state, items, len(asked)
        asked.append(query := following)
    return None


def _compare(
    sim: Simulation,
    walked: tuple[State, Counter[str], int],
    query: dict[str, Json],
    whole_query: dict[str, Json] | None,
    expected: Counter[str],
) -> None:
    state, items, pages = walked
    request = state.last.request
    is_paged = pages > 1 or Paging.of(request.operation).announces_next
    if not is_paged or not sim.applies("paging", request.operation):
        return
    skipped = list(expected - items)
    repeated = [item for item in items - expected if item in expected]
    # Items that are in neither list have a part that differs from call to call.
    if items.keys() - expected.keys() or not (skipped or repeated):
        return
    if whole_query is None and not all("id" in item.lower() for item in repeated):
        return  # Without an id, two items can rightly be equal.
    verb = "skip" if skipped else "repeat"
    evidence = [f"The pages {verb} {(skipped or repeated)[0]}"]
    path = encode_request(request.operation, request.arguments).target.partition("?")[0]
    listing = f"client.all_pages({request.operation.name!r}, {path!r}, "
    assertion = f"items = sorted(map(str, {listing}{query!r})))\n"
    wanted = f"map(str, {listing}{whole_query!r}))" if whole_query else "set(items)"
    assertion += f"assert items == sorted({wanted})"
    raise Bug("paging", request.operation, f"its pages {verb} an item", state, evidence, assertion)
