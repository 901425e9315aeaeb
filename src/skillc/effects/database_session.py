"""One call's queries and transactions."""

import asyncio
from contextlib import suppress
from random import Random

from skillc.audit.records import Action
from skillc.contract.model import Contract
from skillc.effects.database import SkillDatabase
from skillc.effects.pool import Transaction
from skillc.effects.port import DatabaseError, EffectError, EffectRefused
from skillc.effects.queries import DeclaredQuery
from skillc.effects.recording import UNDECLARED, Recorder
from skillc.jsonvalue import Json
from skillc.schema.validator import validator_for


class DatabaseSession:
    """Steps run one after another. Inner transactions are savepoints."""

    def __init__(
        self, contract: Contract, database: SkillDatabase, recorder: Recorder, read_only: bool
    ) -> None:
        self._contract, self._database = contract, database
        self._recorder, self._read_only = recorder, read_only
        self._turn = asyncio.Lock()
        self._transaction: Transaction | None = None
        self._depth = 0
        self._has_written = False

    async def query(self, name: str, params: dict[str, Json]) -> Json:
        action = Action("query", UNDECLARED, False)
        try:
            query = self._database.query(name)
            if query is None:
                raise EffectRefused("the spec declares no query of that name")
            action.name, action.input = query.name, query.masked_params(params)
            values = query.checked(params)
        except EffectError as error:
            await self._recorder.refuse(action, error)
        action.writes, action.simulated = query.writes, query.writes and self._read_only
        async with self._turn, self._recorder.action(action):
            if action.simulated:
                answer = self._simulated(query, params)
            else:
                answer = await self._run(query, values)
            action.output = query.masked_answer(answer)
            return answer

    async def begin(self) -> None:
        async with self._turn, self._recorder.action(self._step("begin", False)):
            if self._depth:
                await self._open.control(f"SAVEPOINT level_{self._depth}")
            else:
                await self._begin(writes=not self._read_only)
                self._has_written = False
            self._depth += 1

    async def commit(self) -> None:
        async with self._turn:
            await self._leave("commit")
            step = self._step("commit", self._has_written and not self._depth)
            try:
                async with self._recorder.action(step):
                    if self._depth:
                        await self._open.control(f"RELEASE level_{self._depth}")
                    else:
                        await self._open.end("COMMIT")
            except BaseException:
                self._open.abandon()
                raise

    async def rollback(self) -> None:
        try:
            async with self._turn:
                await self._leave("rollback")
                async with self._recorder.action(self._step("rollback", False)):
                    await self._undo(f"level_{self._depth}" if self._depth else None)
        except BaseException:
            # What could not be undone by itself must never be committed with the rest.
            if self._transaction is not None:
                self._transaction.abandon()
            raise

    async def close(self) -> None:
        """Rolls back what is open, without waiting for the database."""
        if self._transaction is not None:
            self._transaction.abandon()
        if self._depth:
            self._depth = 0
            with suppress(Exception):
                async with self._recorder.action(self._step("rollback", False)):
                    pass

    @property
    def _open(self) -> Transaction:
        assert self._transaction is not None
        return self._transaction

    def _step(self, name: str, writes: bool) -> Action:
        return Action("transaction", name, writes)

    async def _begin(self, writes: bool) -> None:
        self._transaction = await self._database.begin(writes)
        if self._recorder.is_closed:
            self._transaction.abandon()

    async def _leave(self, step: str) -> None:
        if not self._depth:
            refusal = EffectRefused("no transaction is open")
            await self._recorder.refuse(self._step(step, False), refusal)
        self._depth -= 1

    async def _run(self, query: DeclaredQuery, values: dict[str, Json]) -> Json:
        """All or nothing, and a failure leaves the transaction around it usable."""
        savepoint = "one_query" if self._depth else None
        if savepoint:
            await self._open.control(f"SAVEPOINT {savepoint}")
        else:
            await self._begin(query.writes)
        transaction = self._open
        try:
            result = await transaction.run(transaction.connection.execute(query, values))
            answer = query.answer(result)
        except DatabaseError:
            await self._undo(savepoint)
            raise
        except BaseException:
            transaction.abandon()
            raise
        await (
            transaction.control(f"RELEASE {savepoint}") if savepoint else transaction.end("COMMIT")
        )
        self._has_written |= query.writes
        return answer

    async def _undo(self, savepoint: str | None) -> None:
        """Where this fails the connection is closed, which undoes everything."""
        with suppress(DatabaseError):
            if savepoint:
                await self._open.control(f"ROLLBACK TO {savepoint}")
                await self._open.control(f"RELEASE {savepoint}")
            else:
                await self._open.end("ROLLBACK")

    def _simulated(self, query: DeclaredQuery, params: dict[str, Json]) -> Json:
        """One row was written. Its columns repeat the parameters of the same name."""
        if query.returns is None:
            return 1
        from skillc.samples import sample

        row = sample(query.row, "response", Random(query.name))
        echo = row | {name: params[name] for name in row.keys() & params.keys()}
        if validator_for(query.row, "response").accepts(echo):
            row = echo
        return row if query.returns == "one" else [row]
