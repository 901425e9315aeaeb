"""Where a skill's data lives: a configured database, the embedded one, or a scratch one."""

import asyncio
import sqlite3
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from skillc.contract.model import Contract, Database
from skillc.effects import embedded, sqlite
from skillc.effects.environment import POSTGRES_SCHEMES, SQLITE_SCHEME, Environment
from skillc.effects.pool import Connection, Pool, Transaction
from skillc.effects.port import DatabaseError, DatabaseUnavailable, EffectError
from skillc.effects.queries import DeclaredQuery
from skillc.errors import SkillcError, require_extra

POSTGRES_CONNECTIONS = 10
SQLITE_READERS = 4


class SkillDatabase:
    """Opens on first use. Without a `state_dir` it is a scratch database."""

    def __init__(
        self,
        contract: Contract,
        declared: Database,
        environment: Environment,
        state_dir: Path | None,
        *,
        use_mocks: bool,
        notices: list[str],
    ) -> None:
        self._contract, self._declared, self._environment = contract, declared, environment
        self._state_dir, self._use_mocks, self._notices = state_dir, use_mocks, notices
        self._variable = environment.name("database_url")
        self._queries: dict[str, DeclaredQuery] = {}
        self._opening: asyncio.Task[dict[bool, Pool]] | None = None
        self._cleanup = ExitStack()
        self.url = environment.filled("database_url")
        self.stale: list[str] = []
        """Changes to the schema that the embedded database could not follow."""

    def query(self, name: object) -> DeclaredQuery | None:
        if not isinstance(name, str) or name not in self._declared.queries:
            return None
        if name not in self._queries:
            self._queries[name] = DeclaredQuery(self._contract, self._declared.queries[name])
        return self._queries[name]

    async def begin(self, writes: bool) -> Transaction:
        return await (await self.open())[writes].begin(writes)

    async def open(self) -> dict[bool, Pool]:
        """The pools for reading (False) and for writing (True)."""
        if self._opening is None:
            self._opening = asyncio.create_task(asyncio.to_thread(self._open))
        opening = self._opening
        try:
            return opening.result() if opening.done() else await asyncio.shield(opening)
        except (SkillcError, DatabaseError, OSError, sqlite3.Error) as error:
            self._opening = None
            raise DatabaseUnavailable(f"{error}") from None

    async def problems(self) -> list[str]:
        """Prepares every query without running it."""
        found = []
        for name in self._declared.queries:
            try:
                await self._check(name)
            except DatabaseUnavailable as error:
                named = self._variable in str(error) or self._state_dir is None
                return [str(error) if named or not self.url else f"{self._variable}: {error}"]
            except EffectError as error:
                found.append(str(error))
        return found

    async def run_undeclared(self, sql: str, params: dict[str, object]) -> list[dict[str, object]]:
        await self.open()
        assert self.url is not None
        if self.url.startswith(SQLITE_SCHEME):
            path = Path(self.url.removeprefix(SQLITE_SCHEME))
            return await asyncio.to_thread(sqlite.run_undeclared, path, sql, params)
        from skillc.effects import postgres

        return await asyncio.to_thread(postgres.run_undeclared, self.url, sql, params)

    async def aclose(self) -> None:
        if self._opening is not None:
            with suppress(DatabaseUnavailable):
                for pool in set((await self.open()).values()):
                    await pool.aclose()
        await asyncio.to_thread(self._cleanup.close)

    async def _check(self, name: str) -> None:
        query = self.query(name)
        assert query is not None
        transaction = await self.begin(writes=False)
        await transaction.run(transaction.connection.check(query), fatal=DatabaseError)
        await transaction.end("ROLLBACK")

    def _open(self) -> dict[bool, Pool]:
        needs_postgres = self._declared.dialect == "postgres"
        if self.url and self.url.startswith(POSTGRES_SCHEMES):
            return self._postgres(self.url)
        if self.url and (needs_postgres or not self.url.startswith(SQLITE_SCHEME)):
            allowed = "postgresql://" + ("" if needs_postgres else f" or {SQLITE_SCHEME}")
            raise SkillcError(f"{self._variable} must start with {allowed}")
        if self.url:
            path = Path(self.url.removeprefix(SQLITE_SCHEME))
            if not path.is_file():
                raise SkillcError(f"{self._variable} names {path}, which does not exist")
            return _sqlite(path)
        if needs_postgres and (self._state_dir is None or self._use_mocks):
            return self._scratch_postgres()
        if needs_postgres or self._environment.has_postgres_registry:
            why = "with dialect: postgres" if needs_postgres else "beside a PostgreSQL registry"
            raise SkillcError(f"{self._variable} is not set, and is required {why}")
        return self._embedded()

    def _embedded(self) -> dict[bool, Pool]:
        folder = self._state_dir or Path(
            self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="skillc-scratch-"))
        )
        path = folder / "data" / f"{self._contract.skill_id}.sqlite3"
        try:
            left_out = embedded.apply_schema(path, self._declared.ddl)
        except sqlite3.Error as error:
            raise SkillcError(f"the schema cannot be applied to {path}: {error}") from None
        self.stale = [
            f"`{start} ...` was not applied, since it would change what {path} already has: "
            "append an ALTER TABLE ... ADD to the schema instead, or delete that file"
            for start in left_out
        ]
        self._notices += self.stale
        self._scratch_url(f"{SQLITE_SCHEME}{path}")
        return _sqlite(path)

    def _scratch_postgres(self) -> dict[bool, Pool]:
        require_extra("postgres", "psycopg")
        from skillc.effects import postgres
        from skillc.effects.scratch_postgres import ScratchPostgres

        with ExitStack() as stack:
            url = stack.enter_context(ScratchPostgres()).url()
            postgres.apply_schema(url, self._declared.ddl)
            self._cleanup.enter_context(stack.pop_all())
        if self._state_dir is not None:
            self._notices.append(
                f"{self._variable} is not set: using a scratch PostgreSQL, which is lost on exit"
            )
        self._scratch_url(url)
        return self._postgres(url)

    def _scratch_url(self, url: str) -> None:
        if self._state_dir is None:
            self.url = url

    def _postgres(self, url: str) -> dict[bool, Pool]:
        require_extra("postgres", "psycopg")
        from skillc.effects.postgres import Plan, PostgresConnection

        plans: dict[str, Plan] = {}
        is_portable = self._declared.dialect == "portable"
        pool = Pool(lambda: PostgresConnection.open(url, plans, is_portable), POSTGRES_CONNECTIONS)
        return {False: pool, True: pool}


def _sqlite(path: Path) -> dict[bool, Pool]:
    """Writers queue for one connection, which is fairer than SQLite's own lock."""

    def pool(writes: bool, size: int) -> Pool:
        async def connect() -> Connection:
            return sqlite.SqliteConnection(path, writes)

        return Pool(connect, size)

    return {False: pool(False, SQLITE_READERS), True: pool(True, 1)}
