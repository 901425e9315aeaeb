"""The executor of queries and transactions."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from skillc.core.jsonvalue import Json
from skillc.core.wire.offload import offload_if_slow
from skillc.core.wire.problems import Problem
from skillc.effects.database.runtime.pools import SkillDatabase, effect_error
from skillc.effects.database.runtime.queries import DeclaredQuery, row_security_settings
from skillc.runtime.audit.records import Action
from skillc.runtime.db.connection import Connection, SqlError
from skillc.runtime.db.group_commit import GroupedWrite
from skillc.runtime.db.pool import Lease, Work
from skillc.runtime.effects.port import (
    ConstraintViolation,
    DatabaseError,
    DatabaseUnavailable,
    EffectError,
    EffectRefused,
    Payload,
    QueryTimeout,
)
from skillc.runtime.effects.session import UNDECLARED, Executor, Session

T = TypeVar("T")

_GRACE_SECONDS = 1


class DatabaseExecutor(Executor):
    """Runs one call's database effects, one after another.

    A `query` takes its parameters by name. It returns a list of rows for `rows: many`, a row or
    None for `rows: one`, and otherwise the row count.

    A `transaction` is named begin, commit or rollback. Nested ones are savepoints.
    """

    def __init__(self, database: SkillDatabase, session: Session) -> None:
        self._database, self._session = database, session
        self._lock = asyncio.Lock()
        self._lease: Lease | None = None
        self._grouped: GroupedWrite | None = None
        self._depth = 0
        """The number of open transactions."""
        self._written_depth: int | None = None
        """The depth of the outermost open transaction that has written, counted from 1."""
        self._is_commit_sent = False

    async def invoke(self, kind: str, name: str, arguments: Payload) -> Payload:
        try:
            query = self._database.query(name) if kind == "query" else None
        except EffectRefused as error:
            await self._session.refuse(Action(kind, UNDECLARED, False), error)
        if query:
            return await self._query(query, arguments)
        match kind, name:
            case "transaction", "begin":
                await self._begin()
            case "transaction", "commit":
                await self._commit()
            case "transaction", "rollback":
                await self._rollback()
            case _:
                await self._session.refuse_undeclared(kind)
        return None

    async def close(self) -> None:
        """Rolls back an open transaction, without waiting for the database."""
        self._discard()
        if self._grouped:
            self._grouped.is_withdrawn = True
        if self._depth:
            self._depth = 0
            with suppress(Exception):
                async with self._session.record(_step("rollback")):
                    pass

    async def _query(self, query: DeclaredQuery, params: Json) -> Json:
        action = Action("query", query.name, query.writes)
        try:
            filled = query.caller_values(self._session.caller)
            given = filled | params if filled and isinstance(params, dict) else params
            action.input = query.masked_params(given)
            values = await offload_if_slow(query.contract, partial(query.checked, params, filled))
        except Problem as problem:
            self._session.refusal = problem
            await self._session.refuse(action, EffectRefused(problem.detail))
        except EffectError as error:
            await self._session.refuse(action, error)
        action.simulated = query.writes and self._session.read_only
        async with self._lock, self._session.record(action, needs_commit=self._depth > 0):
            if action.simulated:
                answer = query.simulated_answer(given)
            else:
                with self._noting_rollback(action):
                    answer = await self._execute(query, values)
            action.output = query.masked_answer(answer)
            return answer

    async def _execute(self, query: DeclaredQuery, values: dict[str, Json]) -> Json:
        is_nested = self._depth > 0
        if not is_nested:
            if query.writes and (grouped := await self._write_in_group(query, values)):
                return grouped.result
            await self._acquire(query.writes)
        settings = row_security_settings(query.role, self._session.caller) | self._idle_limit()
        self._session.used_claims |= query.role is not None
        outcome = await self._run(
            partial(_run_query, query, values, settings, is_nested, self._end)
        )
        if not is_nested:
            self._release()
        if isinstance(outcome, DatabaseError):
            raise outcome
        if query.writes and is_nested:
            self._written_depth = self._written_depth or self._depth
        return outcome

    async def _write_in_group(
        self, query: DeclaredQuery, values: dict[str, Json]
    ) -> GroupedWrite | None:
        """Commits the write with those of other calls. Returns None if it must run by itself."""
        if group := self._database.group_commit:
            self._grouped = group.join(lambda db: query.answer(db.run(query, values)))
        try:
            return self._grouped if self._grouped and await self._grouped.committed else None
        except SqlError as error:
            self._is_commit_sent = True
            raise effect_error("the transaction", error) from None

    async def _begin(self) -> None:
        async with self._lock, self._session.record(_step("begin")):
            if savepoint := self._savepoint:
                await self._run(lambda connection: connection.savepoint(savepoint))
            else:
                permissions = self._session.permissions
                may_write = permissions is None or "query" in permissions.writing_kinds
                writes = may_write and not self._session.read_only
                await self._acquire(writes)
                settings = self._idle_limit()
                await self._run(lambda connection: connection.begin(writes, None, settings))
                self._written_depth = None
            self._depth += 1

    async def _commit(self) -> None:
        async with self._lock:
            await self._leave("commit")
            savepoint = self._savepoint
            step = _step("commit", writes=bool(self._written_depth) and not savepoint)
            self._written_depth = self._written_depth and min(self._written_depth, self._depth)
            with self._discarding_on_error():
                async with self._session.record(step):
                    with self._noting_rollback(step):
                        await self._run(partial(self._end, savepoint, step.writes))
                    if not savepoint:
                        self._release()

    async def _rollback(self) -> None:
        with self._discarding_on_error():
            async with self._lock:
                await self._leave("rollback")
                if (self._written_depth or 0) > self._depth:
                    self._written_depth = None
                savepoint = self._savepoint
                async with self._session.record(_step("rollback")):
                    # A failure here closes the connection, which rolls back everything.
                    with suppress(DatabaseError):
                        await self._run(lambda connection: connection.rollback(savepoint))
                    if not savepoint:
                        self._release()

    def _end(self, savepoint: str | None, writes: bool, connection: Connection) -> None:
        """Commits only what was declared to write, since a read-only transaction can NOTIFY."""
        if savepoint or writes:
            self._is_commit_sent = True
            connection.commit(savepoint)
        else:
            connection.rollback()

    @contextmanager
    def _noting_rollback(self, action: Action) -> Iterator[None]:
        """Notes that a failed write changed nothing, unless the answer to its COMMIT was lost."""
        self._is_commit_sent = False
        try:
            yield
        except DatabaseError as error:
            if isinstance(error, ConstraintViolation) or not self._is_commit_sent:
                self._session.note_no_change(action)
            raise

    async def _leave(self, step: str) -> None:
        if not self._depth:
            await self._session.refuse(_step(step), EffectRefused("no transaction is open"))
        self._depth -= 1

    def _idle_limit(self) -> dict[str, str]:
        """Has PostgreSQL free the call's locks after its timeout, even if this process freezes."""
        if self._session.deadline is None:
            return {}
        seconds = max(self._session.deadline - time.monotonic(), 0) + _GRACE_SECONDS
        return {"idle_in_transaction_session_timeout": str(min(int(seconds * 1000), 2**31 - 1))}

    @property
    def _savepoint(self) -> str | None:
        """The savepoint of the transaction being started or ended. The outermost one has none."""
        return f"level_{self._depth}" if self._depth else None

    async def _acquire(self, writes: bool) -> None:
        self._lease = await self._database.acquire(writes)
        with self._discarding_on_error():
            self._session.ensure_open()  # The call may have ended while this task waited.

    async def _run(self, work: Work[T]) -> T:
        if self._lease is None or not self._lease.is_open:
            raise DatabaseError("the transaction was rolled back by an earlier failure")
        try:
            return await self._lease.run(work)
        except SqlError as error:
            raise effect_error("the transaction", error) from None

    def _release(self) -> None:
        if self._lease:
            self._lease.release()

    def _discard(self) -> None:
        if self._lease:
            self._lease.discard()

    @contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        """After a step that failed or was cancelled, nothing of the transaction may commit."""
        try:
            yield
        except BaseException:
            self._discard()
            raise


def _step(name: str, *, writes: bool = False) -> Action:
    return Action("transaction", name, writes)


def _run_query(
    query: DeclaredQuery,
    values: dict[str, Json],
    settings: dict[str, str],
    is_nested: bool,
    end: Callable[[str | None, bool, Connection], None],
    connection: Connection,
) -> Json | DatabaseError:
    """Runs the query in a transaction or savepoint of its own, on the connection's thread.

    An error that was undone is returned, because raising it would close the connection.
    """
    savepoint = "one_query" if is_nested else None
    needs_undoing = query.writes or connection.dialect != "sqlite" or is_nested
    if savepoint:
        # A SELECT can call a function that writes. This setting ends with the savepoint.
        access = {} if query.writes else {"transaction_read_only": "on"}
        connection.savepoint(savepoint, query.seconds, settings | access)
    elif needs_undoing:
        connection.begin(query.writes, query.seconds, settings)
    try:
        answer = query.answer(connection.run(query, values))
    except SqlError as error:
        failure = effect_error(f"query {query.name}", error)
    except DatabaseError as error:
        failure = error
    else:
        if needs_undoing:
            end(savepoint, query.writes, connection)
        return answer
    if not isinstance(failure, DatabaseUnavailable | QueryTimeout):
        with suppress(SqlError):
            if needs_undoing:
                connection.rollback(savepoint)
            return failure
    raise failure
