"""One call's access to the world."""

from functools import cached_property
from typing import TYPE_CHECKING

from skillc.audit.records import Action, Journal
from skillc.effects.port import EffectRefused
from skillc.effects.recording import UNDECLARED, Recorder
from skillc.jsonvalue import Json
from skillc.wire.messages import Arguments, Reply

if TYPE_CHECKING:
    from skillc.effects.database_session import DatabaseSession
    from skillc.effects.resources import Resources


class Session:
    """The `Effects` that a World hands out."""

    def __init__(self, resources: "Resources", journal: Journal, read_only: bool) -> None:
        self._resources, self._read_only = resources, read_only
        self._recorder = Recorder(journal)

    async def query(self, name: str, params: dict[str, Json]) -> Json:
        return await (await self._database_for(Action("query", UNDECLARED, False))).query(
            name, params
        )

    async def begin(self) -> None:
        await (await self._database_for(Action("transaction", "begin", False))).begin()

    async def commit(self) -> None:
        await (await self._database_for(Action("transaction", "commit", False))).commit()

    async def rollback(self) -> None:
        await (await self._database_for(Action("transaction", "rollback", False))).rollback()

    async def upstream(self, upstream: str, operation: str, arguments: Arguments) -> Reply:
        found = self._resources.upstreams.get(upstream) if isinstance(upstream, str) else None
        if found is None:
            refusal = EffectRefused("the spec declares no upstream of that name")
            await self._recorder.refuse(Action("upstream", UNDECLARED, False), refusal)
        return await found.call(self._recorder, operation, arguments, self._read_only)

    async def close(self) -> None:
        """Rolls back an open transaction, and refuses whatever stray tasks ask for later."""
        if database := vars(self).get("_database"):
            await database.close()
        self._recorder.is_closed = True

    async def _database_for(self, action: Action) -> "DatabaseSession":
        if self._database is None:
            await self._recorder.refuse(action, EffectRefused("the spec declares no database"))
        return self._database

    @cached_property
    def _database(self) -> "DatabaseSession | None":
        if self._resources.database is None:
            return None
        from skillc.effects.database_session import DatabaseSession

        resources = self._resources
        return DatabaseSession(
            resources.contract, self._resources.database, self._recorder, self._read_only
        )
