"""`other_user`: a call must not reveal, change or delete what belongs to another user."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from skillc.checks.fuzz.seeded import plain_name
from skillc.checks.fuzz.simulation.comparison import TIME
from skillc.checks.fuzz.simulation.context import Bug, Simulation, Trial
from skillc.checks.fuzz.simulation.database import Row
from skillc.checks.fuzz.simulation.history import State, scalars
from skillc.core.contract.model import LOCATIONS, Contract
from skillc.core.jsonvalue import Json, descendants

_SECRET = re.compile(r"token|secret|invit", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MIN_LENGTH, _MIN_LENGTH_INSIDE_TEXT = 3, 8


def try_other_users(sim: Simulation, state: State) -> None:
    """Repeats a successful request as each other user, and with the keys of others' rows."""
    request = state.last.request
    if not (sim.ownership.columns and state.last.succeeded):
        return
    if sim.should_try(Trial("access", state, 3, 10, frozenset(request.arguments.query))):
        for user in sim.requests.users:
            if user is not request.user:
                sim.call(state.before, replace(request, user=user))
        other = next(
            (user for user in sim.requests.users if user is not request.user), request.user
        )
        before = sim.with_rows_for(state.before, request.operation, f"{request.seed} other", other)
        for changed in sim.requests.with_foreign_keys(before, request):
            sim.call(before, changed)


def check_access(sim: Simulation, state: State) -> None:
    call = state.last
    if len(state.exchanges) > 1 or not sim.ownership.columns:
        return
    foreign = sim.ownership.foreign_rows(state.before.data, call.request.user)
    if not foreign or _presents_secret(state, foreign):
        return
    if sim.applies("other_user", call.operation):
        _check_changes(sim, state, foreign)
        _check_answer(sim, state, foreign)


def _presents_secret(state: State, foreign: set[Row]) -> bool:
    """Whoever has an invitation or a sharing token is meant to use it."""
    arguments = state.last.request.arguments
    given = [
        value
        for node in descendants([arguments.body, *map(arguments.at, LOCATIONS)])
        for name, value in (node.items() if isinstance(node, dict) else ())
        if _SECRET.search(name) and not name.lower().endswith("id") and isinstance(value, str)
    ]
    return any(value in row.values.values() for value in given for row in foreign)


def _check_changes(sim: Simulation, state: State, foreign: set[Row]) -> None:
    if not state.changes:
        return
    request = state.last.request
    changed = [row for row in state.before.data.without(state.data) if row in foreign]
    # A new row that names another user, such as a message, is the caller's to send.
    theirs = sim.ownership.foreign_rows(state.data, request.user)
    old_keys = [(r.table, sim.tables.key_of(r)) for r in state.before.data.without(state.data)]
    added = [
        row
        for row in state.data.without(state.before.data)
        if row in theirs
        and not sim.ownership.names_an_owner(row)
        and (row.table, sim.tables.key_of(row)) not in old_keys
    ]
    for row in changed + added:
        verb = "changed or deleted" if changed else "added"
        evidence = [f"{request.user.user_id} {verb} this row of {row.table}:", _shown(row)]
        key = sim.tables.key_of(row)
        assertion = (
            f"row = next(row for row in before[{row.table!r}] if {key!r}.items() <= row.items())\n"
            f"assert row in client.tables()[{row.table!r}]"
            if changed
            else f"assert len(client.tables()[{row.table!r}]) == len(before[{row.table!r}])"
        )
        message = f"changes another user's rows in {row.table}"
        raise Bug("other_user", request.operation, message, state, evidence, assertion)


def _check_answer(sim: Simulation, state: State, foreign: set[Row]) -> None:
    """The evidence is a value that a query gave, the answer holds, and only others' rows have."""
    call = state.last
    fetched = [step.result for step in call.steps if step.kind == "query"]
    fetched = [result for result in fetched if isinstance(result, dict | list)]
    open_rows = [row for row in state.before.data.rows if row not in foreign]
    open_rows += state.data.without(state.before.data)
    known = {*scalars([dict(row.values) for row in open_rows]), *call.request.values}
    known |= {call.request.user.user_id, *scalars(dict(call.request.user.claims))}
    secret = set(scalars(fetched)) - known - _constants(sim.contract)
    shown = set(scalars([call.body, dict(call.headers)]))
    for row in (row for row in state.before.data.rows if row in foreign) if secret else ():
        is_asked_for = any(
            isinstance(value, str) and value in call.request.arguments.path.values()
            for value in sim.tables.key_of(row).values()
        )
        for name, value in _fields(dict(row.values)):
            if value not in secret:
                continue
            if isinstance(value, str):
                is_revealed = _is_text_shown(value, shown)
            else:  # Numbers match by chance, so the name must match too.
                is_named = (name, value) in _fields(call.body) or (is_asked_for and value in shown)
                is_revealed = call.succeeded and abs(value) > 1 and is_named
            if is_revealed:
                text = json.dumps(value, ensure_ascii=False).strip('"')
                evidence = [f"The answer holds {text} from this row of {row.table}:", _shown(row)]
                assertion = f"assert {text!r} not in answer.text"
                if not isinstance(value, str):
                    assertion = f"assert not answer.is_success or answer.json() != {call.body!r}"
                message = f"reveals another user's rows in {row.table}"
                raise Bug("other_user", call.operation, message, state, evidence, assertion)


def _is_text_shown(value: str, shown: set[str | int | float]) -> bool:
    if len(value) < _MIN_LENGTH or _DATE.fullmatch(value) or TIME.fullmatch(value):
        return False
    is_long = len(value) >= _MIN_LENGTH_INSIDE_TEXT
    return value in shown or (is_long and any(value in str(text) for text in shown))


def _fields(value: Json) -> Iterator[tuple[str, str | int | float]]:
    for node in descendants(value):
        for name, inner in node.items() if isinstance(node, dict) else ():
            if type(inner) in (str, int, float):
                yield plain_name(name), inner


@cache
def _constants(contract: Contract) -> set[str | int | float]:
    """Values that the spec itself has, such as a status, are nobody's secret."""
    nodes = (node for node in descendants(contract.document) if isinstance(node, dict))
    found = set(scalars([node.get(key) for node in nodes for key in ("enum", "const", "default")]))
    for query in contract.database.queries.values() if contract.database else ():
        found.update(re.findall(r"'([^']*)'", query.sql))
    return found


def _shown(row: Row) -> str:
    return json.dumps(row.values, ensure_ascii=False)
