"""The part of `SkillClient` that fails a step, orders two calls, and looks at the outcome."""

import asyncio
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from datetime import datetime
from typing import TypeVar

import httpx

from skillc.checks.fuzz.simulation.database import ObservedDatabase, ObservedPostgres, observe
from skillc.checks.fuzz.simulation.history import upstream_key
from skillc.checks.fuzz.simulation.pages import Paging, items_in
from skillc.checks.fuzz.simulation.scheduling import (
    BEGIN,
    COMMIT,
    ControlledCall,
    Controller,
    Fault,
    Interleaving,
    Point,
    Switch,
)
from skillc.core.contract.effects import effects_by_name
from skillc.core.diagnostics import suggestion
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.devserver.scratch import ScratchServer
from skillc.effects.database.runtime.provider import database_of

T = TypeVar("T")
StepName = str | tuple[str, int]
"""A query, `upstream.operation`, `transaction.begin` or `transaction.commit`, and which use."""

_MAX_PAGES = 1000


class ControlledClient(httpx.Client):
    def __init__(self, server: ScratchServer) -> None:
        super().__init__(base_url=server.url, timeout=None, trust_env=False)
        self._server, self._controller = server, Controller(server.services)

    def fail(self, step: StepName) -> None:
        """In the next call, this step fails without being carried out."""
        self._next_call().fault = Fault("fail", self._point(step))

    def lose_reply(self, step: StepName) -> None:
        """In the next call, this upstream call is carried out and then times out."""
        self._next_call().fault = Fault("lose_reply", self._point(step))

    def crash(self, before: StepName | None = None) -> None:
        """The next call stops before this step, or else before it answers. The client gets 503."""
        self._next_call().fault = Fault("crash", self._point(before) if before else None)

    def pin(self, now: str, seed: str = "") -> None:
        """Gives the next call this `ctx.now`, and the `ctx.new_uuid()` values of this seed."""
        self._next_call().pinned = datetime.fromisoformat(now).timestamp(), seed or now

    def overlap(
        self,
        first: Callable[[], T],
        second: Callable[[], T],
        *,
        before: StepName | None = None,
        until: StepName | None = None,
    ) -> tuple[T, T]:
        """Pauses the first call before a step, and makes the second call in the meantime.

        The first goes on when the second ends, waits for a lock, or comes to the step `until`.
        Each function makes one call with this client.
        """
        switches = [Switch(n, self._point(step)) for n, step in enumerate((before, until)) if step]

        def party(call: Callable[[], T]) -> tuple[ControlledCall, Callable[[], asyncio.Future[T]]]:
            control = ControlledCall()

            def start() -> asyncio.Future[T]:
                self._controller.next_call = control
                return asyncio.get_running_loop().run_in_executor(None, call)

            return control, start

        with ExitStack() as stack:
            has_database = self._server.contract.database is not None
            database = stack.enter_context(self._database()) if has_database else None
            is_awaited = (
                database.is_lock_awaited if isinstance(database, ObservedPostgres) else None
            )
            both = Interleaving([party(first), party(second)], is_awaited)
            one, other = self._server.run(both.run(switches))
        self._controller.next_call = None
        return one, other

    def tables(self) -> dict[str, list[dict[str, Json]]]:
        """The rows of every table, as JSON values in a fixed order."""
        with self._database() as database:
            found = database.snapshot().tables
        return {
            name: sorted((dict(r.values) for r in rows), key=repr) for name, rows in found.items()
        }

    def rows(self, table: str, *columns: str) -> list[list[Json]]:
        """These columns of each row, in a fixed order."""
        return sorted(([row[name] for name in columns] for row in self.tables()[table]), key=repr)

    def violations(self, invariant: str) -> list[Json]:
        """The first rows that one of the spec's invariants selects."""
        declared = self._server.contract.database
        known = declared.invariants if declared else {}
        if invariant not in known:
            raise SkillcError(
                f"there is no invariant {invariant!r}; {suggestion(invariant, known)}"
            )
        with self._database() as database:
            return database.violations(known[invariant])

    def carried_out(self, name: str) -> int:
        """The calls that reached `upstream.operation`. One idempotency key counts once."""
        upstream, _, operation = self._point(name).name.partition(".")
        calls = self._server.resources.mocks[upstream].calls
        keys = [upstream_key(call.arguments) for call in calls if call.operation == operation]
        return len(set(keys) - {""}) + keys.count("")

    def all_pages(self, operation: str, path: str, query: Mapping[str, Json]) -> list[Json]:
        """The items of every page of a list. `operation` is the handler's name."""
        paging = Paging.of(self._server.contract.operations[operation])
        items: list[Json] = []
        for _ in range(_MAX_PAGES):
            page = self.get(path, params=dict(query)).raise_for_status()
            items += items_in(page.json()) or []
            following = paging.next_query(query, page.json(), page.headers)
            if following is None or (following == query and not items_in(page.json())):
                return items
            query = following
        raise AssertionError(f"the list has not ended after {_MAX_PAGES} pages")

    def _database(self) -> closing[ObservedDatabase]:
        return closing(observe(database_of(self._server.resources).url or ""))

    def _next_call(self) -> ControlledCall:
        control = self._controller.next_call = self._controller.next_call or ControlledCall()
        return control

    def _point(self, step: StepName) -> Point:
        name, occurrence = (step, 1) if isinstance(step, str) else step
        known = {title: one.name for title, one in effects_by_name(self._server.contract).items()}
        known |= {BEGIN: BEGIN, COMMIT: COMMIT}
        if name not in known:  # It is no error, since fixing a bug may remove the query.
            warnings.warn(
                f"the skill has no step {name!r}; {suggestion(name, known)}", stacklevel=3
            )
        return Point(known.get(name, name), occurrence)
