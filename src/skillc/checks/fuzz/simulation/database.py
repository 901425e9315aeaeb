"""Reads a scratch database from outside the skill, and puts it back to an earlier state."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from skillc.core.contract.model import Query
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.runtime import db
from skillc.runtime.db.connection import SqlError

_ROWS_SHOWN = 20


@dataclass(frozen=True)
class Row:
    table: str
    stored: Any
    """The row in the database's own form, from which it can be restored exactly."""
    values: Mapping[str, Json] = field(compare=False)


@dataclass(frozen=True)
class Snapshot:
    tables: Mapping[str, tuple[Row, ...]]
    sequences: Mapping[str, int] = field(default_factory=dict)
    """The next value of each."""

    @cached_property
    def rows(self) -> list[Row]:
        return [row for rows in self.tables.values() for row in rows]

    def without(self, other: "Snapshot") -> list[Row]:
        """The rows that the other snapshot lacks, or holds with other values."""
        theirs = set(other.rows)
        return [row for row in self.rows if row not in theirs]

    def changes_since(self, earlier: "Snapshot") -> list[Row]:
        """The old form and the new form of each row that changed."""
        return earlier.without(self) + self.without(earlier)


class Column(NamedTuple):
    table: str
    name: str


@dataclass
class Table:
    quoted: str
    columns: list[str]
    """Without generated ones."""
    key: list[str]


class ObservedDatabase(ABC):
    """One connection that sees what is committed, whatever row security says."""

    def __init__(self, url: str, prefix: str = "") -> None:
        """`prefix` starts the names of the tables, to keep those of several skills apart."""
        self._connection, self._prefix = db.connect(url), prefix
        self.tables: dict[str, Table] = {}
        self.references: dict[Column, Column] = {}
        """The foreign keys."""
        self.policies: list[tuple[str, str]] = []
        """The table and the condition of each policy."""
        self._read_schema()

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @abstractmethod
    def restore(self, wanted: Snapshot, current: Snapshot) -> None: ...

    def violations(self, invariant: Query) -> list[Json]:
        """The first rows that the invariant selects."""
        try:
            rows = self._connection.execute(invariant.sql)[:_ROWS_SHOWN]
        except SqlError as error:
            raise SkillcError(f"the invariant {invariant.name} failed: {error.detail}") from None
        return list(json.loads(json.dumps(rows, default=str)))

    def close(self) -> None:
        self._connection.close()

    @abstractmethod
    def _read_schema(self) -> None: ...

    def _changed(self, wanted: Snapshot, current: Snapshot) -> list[str]:
        return [name for name in self.tables if wanted.tables[name] != current.tables[name]]


def observe(url: str, prefix: str = "") -> ObservedDatabase:
    return (ObservedPostgres if db.is_postgres(url) else _ObservedSqlite)(url, prefix)


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


_RELATIONS = """
    SELECT c.oid::regclass::text AS quoted, c.relkind = 'S' AS is_sequence,
        CASE WHEN n.nspname = 'public' THEN '' ELSE n.nspname || '.' END || c.relname AS name,
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
            AND NOT attisdropped AND attgenerated = '' ORDER BY attnum) AS columns,
        ARRAY(SELECT attname::text FROM pg_attribute JOIN pg_index ON indrelid = attrelid
            WHERE attrelid = c.oid AND indisprimary AND attnum = ANY (indkey)) AS key
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'S') AND NOT c.relispartition
        AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
        AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')
    ORDER BY 3
"""
_FOREIGN_KEYS = """
    SELECT conrelid::regclass::text AS child, a.attname AS name,
        confrelid::regclass::text AS parent, b.attname AS target
    FROM pg_constraint, unnest(conkey, confkey) AS pair (own, other), pg_attribute a, pg_attribute b
    WHERE contype = 'f' AND (a.attrelid, a.attnum) = (conrelid, own)
        AND (b.attrelid, b.attnum) = (confrelid, other)
    ORDER BY 1, 2
"""
_POLICIES = """
    SELECT polrelid::regclass::text AS quoted,
        concat(pg_get_expr(polqual, polrelid), ' ', pg_get_expr(polwithcheck, polrelid)) AS rule
    FROM pg_policy ORDER BY polname
"""


class ObservedPostgres(ObservedDatabase):
    def _read_schema(self) -> None:
        run = self._connection.execute
        # Restoring rows must not fire triggers or check foreign keys.
        run("SET session_replication_role = replica")
        self._sequences, names = {}, {}
        for found in run(_RELATIONS):
            name = names[found["quoted"]] = self._prefix + found["name"]
            if found["is_sequence"]:
                self._sequences[name] = found["quoted"]
            else:
                self.tables[name] = Table(found["quoted"], found["columns"], found["key"])
        for key in run(_FOREIGN_KEYS):
            if key["child"] in names and key["parent"] in names:
                child = Column(names[key["child"]], key["name"])
                self.references[child] = Column(names[key["parent"]], key["target"])
        self.policies = [(names.get(one["quoted"], ""), one["rule"]) for one in run(_POLICIES)]

    def make_repeatable(self) -> None:
        """A background vacuum would change the order of rows at a time that no seed decides."""
        for setting in ("autovacuum = off", "deadlock_timeout = '20ms'"):
            self._connection.execute(f"ALTER SYSTEM SET {setting}")
        self._connection.execute("SELECT pg_reload_conf()")

    def is_lock_awaited(self) -> bool:
        return bool(self._connection.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))

    def snapshot(self) -> Snapshot:
        selects = [
            f"SELECT {_literal(name)} AS name, ROW(t.*)::text AS stored,"
            f" to_json(t.*)::text AS json FROM {table.quoted} t"
            for name, table in self.tables.items()
        ]
        selects += (
            f"SELECT {_literal(name)} AS name, (last_value + is_called::int)::text AS stored,"
            f" NULL AS json FROM {quoted}"
            for name, quoted in self._sequences.items()
        )
        tables: dict[str, list[Row]] = {name: [] for name in self.tables}
        sequences = {}
        for found in self._connection.execute(" UNION ALL ".join(selects)) if selects else ():
            name = found["name"]
            if name in tables:
                tables[name].append(Row(name, found["stored"], json.loads(found["json"])))
            else:
                sequences[name] = int(found["stored"])
        return Snapshot({name: tuple(rows) for name, rows in tables.items()}, sequences)

    def restore(self, wanted: Snapshot, current: Snapshot) -> None:
        if script := "; ".join(self._restoring(wanted, current)):
            self._connection.script(script)

    def _restoring(self, wanted: Snapshot, current: Snapshot) -> Iterator[str]:
        for name in self._changed(wanted, current):
            table = self.tables[name]
            yield f"DELETE FROM {table.quoted}"
            columns = ", ".join(map(_identifier, table.columns))
            rows = ", ".join(_literal(row.stored) for row in wanted.tables[name])
            yield (
                f"INSERT INTO {table.quoted} ({columns}) OVERRIDING SYSTEM VALUE"
                f" SELECT {columns} FROM unnest(ARRAY[{rows}]::{table.quoted}[])"
            )
        for name, quoted in self._sequences.items():
            if wanted.sequences[name] != current.sequences[name]:
                yield f"SELECT setval({_literal(quoted)}, {wanted.sequences[name]}, false)"


class _ObservedSqlite(ObservedDatabase):
    def _read_schema(self) -> None:
        run = self._connection.execute
        run("PRAGMA foreign_keys = OFF")
        run("PRAGMA synchronous = OFF")
        listed = run(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
            " AND name <> 'skillc_schema' ORDER BY 1"
        )
        for name in (table["name"] for table in listed):
            columns = run("SELECT name, pk FROM pragma_table_info(?)", name)
            self.tables[self._prefix + name] = Table(
                _identifier(name),
                [column["name"] for column in columns],
                [column["name"] for column in columns if column["pk"]],
            )
        for name in (table["name"] for table in listed):
            for key in run("SELECT * FROM pragma_foreign_key_list(?)", name):
                if parent := self.tables.get(self._prefix + key["table"]):
                    target = Column(
                        self._prefix + key["table"], key["to"] or parent.key[key["seq"]]
                    )
                    self.references[Column(self._prefix + name, key["from"])] = target
        self._triggers = run("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")

    def snapshot(self) -> Snapshot:
        def rows(name: str, table: Table) -> Iterator[Row]:
            for found in self._connection.execute(f"SELECT * FROM {table.quoted}"):
                values = {k: v.hex() if isinstance(v, bytes) else v for k, v in found.items()}
                yield Row(name, tuple(found[column] for column in table.columns), values)

        return Snapshot({name: tuple(rows(name, table)) for name, table in self.tables.items()})

    def restore(self, wanted: Snapshot, current: Snapshot) -> None:
        if not (changed := self._changed(wanted, current)):
            return
        run = self._connection.execute
        run("BEGIN IMMEDIATE")
        for trigger in self._triggers:  # SQLite cannot switch them off.
            run(f"DROP TRIGGER {_identifier(trigger['name'])}")
        for name in changed:
            table = self.tables[name]
            run(f"DELETE FROM {table.quoted}")
            marks = ", ".join("?" * len(table.columns))
            for row in wanted.tables[name]:
                run(f"INSERT INTO {table.quoted} VALUES ({marks})", *row.stored)
        for trigger in self._triggers:
            run(trigger["sql"])
        run("COMMIT")
