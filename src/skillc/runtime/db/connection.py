"""The interface that the SQLite and PostgreSQL connections share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from skillc.core.contract.values import ValueType
from skillc.core.jsonvalue import Json
from skillc.core.sql import Statement

Row = dict[str, Any]
Settings = Mapping[str, str] | None
ColumnKind = Literal[
    "text", "instant", "date", "integer", "decimal", "float", "boolean", "array", "any"
]
ErrorCategory = Literal[
    "connect", "unavailable", "timeout", "constraint", "unfit", "invalid", "failed"
]


class SqlError(Exception):
    """A driver's error. Its message holds no bound value and no part of the URL."""

    def __init__(
        self, category: ErrorCategory, message: str, detail: str = "", constraint: str = "other"
    ) -> None:
        super().__init__(message)
        self.category = category
        self.detail = detail or message
        """The driver's own message, which can quote values."""
        self.constraint = constraint
        """unique, foreign_key, not_null, check or other."""


class TypedQuery(Protocol):
    """A statement with `:name` parameters of known types. Use each with only one database."""

    statement: Statement
    types: dict[str, ValueType]
    column_types: dict[str, ValueType]
    max_rows: int
    writes: bool
    seconds: float

    @property
    def returns(self) -> str | None:
        """`one` or `many`, or None if only the row count is wanted."""


@dataclass(frozen=True)
class QueryResult:
    count: int
    names: Sequence[str] = ()
    """The names of the columns. A name can occur twice."""
    rows: Sequence[Sequence[object]] = ()
    """At most `max_rows` + 1, so that the caller can tell when there are too many."""


@dataclass(frozen=True)
class Column:
    sql_type: str
    kind: ColumnKind
    is_stored: bool
    """Whether it comes straight from a table, and not from an expression."""
    scale: int | None = None
    """The digits after the point, for a NUMERIC that states them."""


@dataclass(frozen=True)
class Inspection:
    """What the database says about a query without running it."""

    columns: list[tuple[str, Column]] | None = None
    """The result's columns, or None if the database cannot tell."""
    obstacles: list[str] = field(default_factory=list)
    """What keeps this role from running it, or from seeing any row."""
    unguarded: list[str] = field(default_factory=list)
    """The tables and views that it uses, and in which no policy limits this role."""
    bypassed: list[str] = field(default_factory=list)
    """Those of `unguarded` that have policies or row-level security, and so should be private."""


class Connection(ABC):
    """A blocking connection in autocommit mode. Its methods raise SqlError.

    Only one thread may use it at a time, except that any thread may call `abort`.
    """

    dialect: ClassVar[Literal["sqlite", "postgres"]]
    _driver_errors: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, url: str, timeout: float) -> None:
        self.url = url
        self.timeout = timeout
        """How long SQLite waits for a lock, and the time limit of `execute_with_timeout`."""
        self.completed = 0
        """The number of statements that have succeeded."""
        self.is_aborted = False
        self.keeps_server = False
        """Whether `execute_with_timeout` keeps the server connection that a pooler has lent."""

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @property
    def is_lost(self) -> bool:
        """Whether the last statement found that the server has gone."""
        return False

    @property
    def is_pooled(self) -> bool:
        """Whether a pooler stands between this connection and the server."""
        return False

    def commit_kept(self) -> None:  # noqa: B027 - only PostgreSQL has poolers
        """Commits the statements on a server connection that `keeps_server` has kept."""

    @abstractmethod
    def execute(self, sql: str, *values: object) -> list[Row]:
        """Runs one of skillc's own statements, which has a `?` for each value."""

    def execute_with_timeout(self, sql: str, *values: object) -> None:
        """Runs and commits one statement, which the database itself stops after `timeout`."""
        self.execute(sql, *values)

    @abstractmethod
    def script(self, sql: str) -> None:
        """Runs several statements, inside the open transaction if there is one."""

    @abstractmethod
    def execute_raw(self, sql: str, params: Mapping[str, object]) -> list[Row]:
        """Runs a statement with `:name` parameters for a test. Raises the driver's own errors."""

    @abstractmethod
    def restrict(self, *, writes: bool, portable: bool) -> None:
        """Sets the connection up for a skill's queries.

        Without `writes`, it is used only for reading. With `portable`, numbers and times behave
        the same on both databases.
        """

    @abstractmethod
    def begin(self, writes: bool, seconds: float | None = None, settings: Settings = None) -> None:
        """Starts a transaction.

        `seconds` is the time limit of the query that follows. `settings` are PostgreSQL's, such as
        the role, and end with the transaction.
        """

    def savepoint(self, name: str, seconds: float | None = None, settings: Settings = None) -> None:
        """Starts a nested transaction. `seconds` and `settings` are as for `begin`."""
        self.execute(f"SAVEPOINT {name}")

    def commit(self, savepoint: str | None = None) -> None:
        """Commits the transaction, or releases the savepoint."""
        self.execute(f"RELEASE {savepoint}" if savepoint else "COMMIT")

    def rollback(self, savepoint: str | None = None) -> None:
        """Rolls back the transaction, or undoes and releases the savepoint."""
        self.execute(f"ROLLBACK TO {savepoint}" if savepoint else "ROLLBACK")
        if savepoint:
            self.commit(savepoint)

    @abstractmethod
    def prepare(self, query: TypedQuery) -> None:
        """Compiles the query without running it. Call `begin` first."""

    @abstractmethod
    def inspect(self, query: TypedQuery) -> Inspection:
        """Call `prepare` first, in the same transaction, and `rollback` afterwards."""

    @abstractmethod
    def run(self, query: TypedQuery, values: Mapping[str, Json]) -> QueryResult:
        """Runs the query. Call `begin` or `savepoint` first, with the query's time limit.

        SQLite needs neither for a query that only reads.
        """

    @abstractmethod
    def abort(self) -> None:
        """Makes the running statement and all later ones fail. Does not block."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _translate(self, error: Exception) -> SqlError: ...

    def _statement(self) -> "_DriverUse":
        """Wraps each use of the driver. The check keeps aborted work from reaching its COMMIT."""
        if self.is_aborted:
            raise SqlError("unavailable", "the connection was aborted")
        return _DriverUse(self)


@dataclass(slots=True)
class _DriverUse:
    """Counts a statement or translates its error. `contextmanager` would cost 3 times as much."""

    connection: Connection

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self.connection.completed += 1
        elif isinstance(error, self.connection._driver_errors):
            raise self.connection._translate(error) from None
