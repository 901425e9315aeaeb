"""Opens a skill's database: a configured one, the embedded SQLite file, or a scratch one."""

import asyncio
import re
import tempfile
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skillc.core.errors import SkillcError, require_extra
from skillc.core.jsonvalue import loads
from skillc.effects.database.runtime.embedded_schema import apply_schema, has_schema
from skillc.effects.database.runtime.queries import DeclaredQuery, row_security_settings
from skillc.effects.database.runtime.query_checks import DatabaseFinding, query_findings
from skillc.effects.database.runtime.scratch_schema import ScratchSchema
from skillc.effects.database.runtime.seeding import apply_seed, copy_postgres
from skillc.runtime import db
from skillc.runtime.db.connection import Connection, Inspection, Row, SqlError
from skillc.runtime.db.group_commit import GroupCommit
from skillc.runtime.db.pool import ConnectionPool, Lease
from skillc.runtime.db.sqlite import SqliteConnection
from skillc.runtime.db.sqlite_copy import SqliteCopy
from skillc.runtime.effects.port import (
    ConstraintViolation,
    DatabaseError,
    DatabaseUnavailable,
    EffectError,
    QueryTimeout,
    UnfitValue,
)
from skillc.runtime.effects.provider import Setup

POOL_SIZE = "database_pool_size"
POSTGRES_CONNECTIONS = 10
SQLITE_READERS = 4


class _Pools(NamedTuple):
    reading: ConnectionPool
    writing: ConnectionPool


class SkillDatabase:
    """Opens on first use. Without a `state_dir` it is a scratch database."""

    def __init__(self, setup: Setup) -> None:
        contract, environment = setup.contract, setup.environment
        assert contract.database is not None
        self._contract, self._declared = contract, contract.database
        self._read_only = setup.approved is not None
        """A staged or shadow version does not apply its schema to the embedded file."""
        self._copied: Path | None = None
        """The embedded file, if it lacks a part of the schema and so is read through copies."""
        self._environment, self._state_dir = environment, setup.state_dir
        self._use_mocks, self._notices = setup.use_mocks, setup.notices
        self._variable = environment.name("database_url")
        self._queries: dict[str, DeclaredQuery] = {}
        self._opening: asyncio.Task[_Pools] | None = None
        self._cleanup = ExitStack()
        self._schema_problems: list[str] = []
        self._is_configured_postgres = False
        self._seeded_postgres: str | None = None
        """The URL of the database that each scratch one is a copy of."""
        # If a setting has this name, the variable belongs to that setting.
        is_taken = "database_url_file" in contract.settings
        self._configured = environment.secret("database_url", from_file=not is_taken)
        self.group_commit: GroupCommit | None = None
        """For SQLite, once it is open."""
        self.url: str | None = None
        """Once the database is open, its URL, unless it is the embedded one."""
        self.prefers_postgres = False
        """Set before it opens, this gives a portable skill a scratch PostgreSQL."""
        self.project_root: Path | None = None
        """Set before it opens, this gives a scratch database all of the project's migrations."""

    @property
    def is_configured(self) -> bool:
        return self._configured is not None

    def query(self, name: str) -> DeclaredQuery | None:
        if name not in self._queries and name in self._declared.queries:
            self._queries[name] = DeclaredQuery(self._contract, self._declared.queries[name])
        return self._queries.get(name)

    async def acquire(self, writes: bool) -> Lease:
        pools = await self._pools()
        try:
            return await (pools.writing if writes else pools.reading).acquire()
        except SqlError as error:
            raise effect_error("the transaction", error) from None

    async def findings(self) -> list[DatabaseFinding]:
        """Prepares and inspects every query, without running any."""
        found: list[DatabaseFinding] = []
        for name, query in self._declared.queries.items():
            try:
                found += query_findings(query, await self._inspect(name), self._declared.role)
            except DatabaseUnavailable as error:
                is_named = self._variable in str(error) or not self.is_configured
                message = str(error) if is_named else f"{self._variable}: {error}"
                return [DatabaseFinding("database-unavailable", message, "/x-skill/database")]
            except EffectError as error:
                found.append(DatabaseFinding("query-invalid", str(error), query.pointer))
        return found

    async def problems(self) -> tuple[list[str], list[str]]:
        """Returns what keeps the skill from starting, and the other findings as warnings.

        A query that prepares and then fails is no reason to stop the operations that work.
        """
        findings = await self.findings()
        denied = {finding.pointer for finding in findings if finding.rule == "query-denied"}
        fatal = {"database-unavailable", "query-invalid", "policies-bypassed"}
        if len(denied) == len(self._declared.queries):
            fatal.add("query-denied")
        found = [finding.message for finding in findings if finding.rule in fatal]
        warnings = [finding.message for finding in findings if finding.rule not in fatal]
        return [*found, *self._schema_problems] if found else [], warnings

    async def sql(self, sql: str, /, **params: object) -> list[Row]:
        """Runs any one statement on a scratch database, so that tests can seed and inspect it."""
        if self._state_dir is not None:
            raise SkillcError("only a scratch database runs undeclared SQL")

        def run() -> list[Row]:
            assert self.url is not None
            with closing(db.connect(self.url)) as connection:
                return connection.execute_raw(sql, params)

        await self._pools()
        return await asyncio.to_thread(run)

    async def reseed(self) -> None:
        """Replaces a scratch database with one that holds only its seed."""
        await self._close_pools()
        self._opening = None
        if self._seeded_postgres is None:
            self._cleanup.close()
        await self._pools()

    async def aclose(self) -> None:
        await self._close_pools()
        await asyncio.to_thread(self._cleanup.close)

    async def _close_pools(self) -> None:
        if self._opening is not None:
            with suppress(DatabaseUnavailable):
                for pool in set(await self._pools()):
                    await pool.aclose()

    async def _inspect(self, name: str) -> Inspection:
        def inspect(connection: Connection) -> Inspection:
            assert query is not None
            try:
                connection.begin(False, query.seconds, row_security_settings(query.role, None))
            except SqlError as error:
                if query.role is None or error.category != "failed":
                    raise
                raise SqlError("connect", f"row_security: {error.detail}") from None
            connection.prepare(query)
            inspection = connection.inspect(query)
            connection.rollback()
            return inspection

        query, lease = self.query(name), await self.acquire(writes=False)
        try:
            inspection = await lease.run(inspect)
        except SqlError as error:
            raise effect_error(f"query {name}", error) from None
        lease.release()
        return inspection

    async def _pools(self) -> _Pools:
        if self._opening is None:
            self._opening = asyncio.create_task(asyncio.to_thread(self._open))
        opening = self._opening
        try:
            return opening.result() if opening.done() else await asyncio.shield(opening)
        except (SkillcError, OSError) as error:
            self._opening = None
            raise DatabaseUnavailable(f"{error}") from None

    def _open(self) -> _Pools:
        url = self._check_url(self._configured.read()) if self._configured else self._create()
        if self._state_dir is None or self._configured:
            self.url = url
        self._is_configured_postgres = self.is_configured and db.is_postgres(url)
        if db.is_postgres(url):
            pool = ConnectionPool(
                partial(self._connect, url, True), self._pool_size() or POSTGRES_CONNECTIONS
            )
            return _Pools(pool, pool)
        # Writers queue for one connection, which is fairer than SQLite's own lock.
        writing = ConnectionPool(partial(self._connect, url, True), 1)
        readers = self._pool_size() or SQLITE_READERS
        self.group_commit = GroupCommit(writing)
        return _Pools(ConnectionPool(partial(self._connect, url, False), readers), writing)

    def _pool_size(self) -> int | None:
        text = self._environment.filled(POOL_SIZE)
        if text is None or POOL_SIZE in self._contract.settings:
            return None
        if not re.fullmatch("[1-9][0-9]{0,3}", text):
            variable = self._environment.name(POOL_SIZE)
            raise SkillcError(f"{variable} must be a whole number from 1 to 9999")
        return int(text)

    def _connect(self, url: str, writes: bool) -> Connection:
        if self._configured and self._is_configured_postgres:
            with suppress(SkillcError):  # Its file may have a new password by now.
                url = self._check_url(self._configured.read())
        if self._copied:
            return SqliteCopy(url, self._copied, self._apply_schema_to_copy)
        connection = db.connect(url, json_loads=loads)
        connection.restrict(writes=writes, portable=self._declared.dialect == "portable")
        return connection

    def _check_url(self, url: str) -> str:
        path, needs_postgres = db.sqlite_path(url), self._declared.dialect == "postgres"
        if db.is_postgres(url):
            require_extra("postgres", "psycopg")
        elif needs_postgres or path is None:
            allowed = "postgresql://" + ("" if needs_postgres else f" or {db.SQLITE_SCHEME}")
            raise SkillcError(f"{self._variable} must start with {allowed}")
        elif not path.is_file():
            raise SkillcError(f"{self._variable} names {path}, which does not exist")
        return url

    def _create(self) -> str:
        """Sets up a database for a skill that has no URL, and returns its URL."""
        needs_postgres, seed = self._declared.dialect == "postgres", self._declared.seed_sql
        if (needs_postgres or self.prefers_postgres) and (
            self._state_dir is None or self._use_mocks
        ):
            if not seed:
                return self._create_scratch_postgres()
            if self._seeded_postgres is None:
                url = self._create_scratch_postgres()
                apply_seed(url, seed)
                self._seeded_postgres = url
            return copy_postgres(self._seeded_postgres)
        if needs_postgres or self._environment.has_postgres_registry:
            why = "with dialect: postgres" if needs_postgres else "beside a PostgreSQL registry"
            raise SkillcError(f"{self._variable} is not set, and is required {why}")
        url = self._create_embedded()
        if seed and self._state_dir is None:
            apply_seed(url, seed)
        return url

    def _create_embedded(self) -> str:
        folder = self._state_dir or Path(
            self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="skillc-scratch-"))
        )
        path = folder / "data" / f"{self._contract.skill_id}.sqlite3"
        url = f"{db.SQLITE_SCHEME}{path}"
        try:
            if not self._read_only:
                path.parent.mkdir(parents=True, exist_ok=True)
                if not path.exists():  # Opening and closing an existing file drops our locks on it.
                    path.touch(0o600)
                with closing(db.connect(url, create=True)) as connection:
                    assert isinstance(connection, SqliteConnection)
                    if self._state_dir is None:
                        schema = ScratchSchema(self._declared, self.project_root)
                        self._notices += schema.apply_to_sqlite(connection)
                    else:
                        self._apply_schema(path, connection)
            elif not has_schema(path, self._declared.ddl):
                self._copied = path
        except SqlError as error:
            raise SkillcError(f"the schema cannot be applied to {path}: {error.detail}") from None
        return url

    def _apply_schema_to_copy(self, connection: SqliteConnection) -> None:
        assert self._copied
        try:
            self._apply_schema(self._copied, connection)
        except SqlError as error:  # Its `detail` could quote a live row.
            message = f"the schema cannot be applied to a copy of {self._copied}: {error}"
            raise SqlError("connect", message) from None

    def _apply_schema(self, path: Path, connection: SqliteConnection) -> None:
        self._schema_problems = [
            f"`{start} ...` was not applied, since it would change what {path} already has: "
            "append an ALTER TABLE ... ADD to the schema instead, or delete that file"
            for start in apply_schema(connection, self._declared.ddl)
        ]
        self._notices += [one for one in self._schema_problems if one not in self._notices]

    def _create_scratch_postgres(self) -> str:
        require_extra("postgres", "psycopg")
        from skillc.effects.database.runtime.scratch_postgres import ScratchPostgres

        with ExitStack() as stack:
            url = stack.enter_context(ScratchPostgres()).url()
            try:
                with closing(db.connect(url)) as connection:
                    schema = ScratchSchema(self._declared, self.project_root)
                    self._notices += schema.apply_to_postgres(connection)
            except SqlError as error:
                raise SkillcError(f"the schema failed: {error.detail}") from None
            self._cleanup.enter_context(stack.pop_all())
        if self._state_dir is not None:
            self._notices.append(
                f"{self._variable} is not set: using a scratch PostgreSQL, which is lost on exit"
            )
        return url


def effect_error(subject: str, error: SqlError) -> DatabaseError:
    """The error that a handler gets. It leaves out `detail`, which can quote values."""
    match error.category:
        case "connect":
            return DatabaseUnavailable(str(error))
        case "unavailable":
            return DatabaseUnavailable(f"{subject}: the database is unavailable ({error})")
        case "timeout":
            return QueryTimeout(f"{subject} took too long")
        case "constraint":
            return ConstraintViolation(f"{subject}: {error}", error.constraint)
        case "unfit":
            return UnfitValue(f"{subject}: the database cannot hold a value ({error})")
        case "invalid":
            return DatabaseError(f"{subject}: {error}")
        case "failed":
            return DatabaseError(f"{subject} failed: {error}")
