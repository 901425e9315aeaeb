"""Follows enums and domains, and reads the type of a column."""

from dataclasses import replace
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from skillc.compiler.sql.catalog import Catalog, Column, Domain, Enum, Name, SqlType, Table
from skillc.compiler.sql.ddl.cursor import Cursor, string_value
from skillc.compiler.sql.ddl.tables import CLAUSES, TableState
from skillc.compiler.sql.type_names import sql_type

_UNKNOWN = SqlType("unknown type")
_LATER_WORDS = frozenset(
    {"varying", "precision", "with", "without", "time", "zone", "character", "char", "to"}
    | {"year", "month", "day", "hour", "minute", "second"}
)


class Types:
    def __init__(self, catalog: Catalog, path: list[str]) -> None:
        self._catalog, self._path = catalog, path
        self._domains: dict[Domain, TableState] = {}
        """A domain has the constraints of a table with one column, `value`."""
        self._lost: set[Enum | Domain | None] = set()

    def find(self, schema: str | None, name: str) -> Enum | Domain | None:
        names = (Name(one, name) for one in ([schema] if schema else self._path))
        found = (self._catalog.enums.get(one) or self._catalog.domains.get(one) for one in names)
        return next(filter(None, found), None)

    def in_schema(self, schema: str) -> list[Enum | Domain]:
        every: list[Enum | Domain] = [
            *self._catalog.enums.values(),
            *self._catalog.domains.values(),
        ]
        return [own for own in every if own.name.schema == schema]

    def read(self, written: Cursor) -> SqlType | None:
        base = written.until(("[", "array"))
        dimensions = written.rest.count("[") or int(written.word == "array")
        rest = base.copy()
        schema, name = rest.qualified()
        while rest.word:
            if rest.word == "(":
                rest.group()
            elif rest.word not in _LATER_WORDS:
                raise rest.unexpected("a comma or a constraint")
            elif rest.next() == "varying" and name == "bit":
                return SqlType("varbit", dimensions=dimensions)
        if schema == "pg_catalog":
            base.at += 2
        found = _built_in(base.text) if schema in (None, "pg_catalog") else None
        own = self.find(schema, name)
        # A name that only sqlglot knows as a type may be the schema's own.
        if isinstance(own, Enum):
            found = SqlType(name, enum=own)
        elif own:
            found = replace(own.base, domain=own)
        found = found or SqlType(name)
        return replace(found, dimensions=found.dimensions + dimensions) if dimensions else found

    def create_enum(self, name: Name, cursor: Cursor) -> None:
        enum = self._catalog.enums[name] = Enum(name, [])
        enum.values += (self._label(enum, item) for item in cursor.group().items())

    def create_domain(self, name: Name, cursor: Cursor) -> None:
        cursor.take("as")
        value = Column("value", self.read(cursor.until(CLAUSES)))
        domain = self._catalog.domains[name] = Domain(name, value.type or _UNKNOWN)
        state = TableState(Table(name, {"value": value}), self.read, is_domain=True)
        self._domains[domain] = state
        for step in state.read_clauses(cursor, value):
            step()

    def alter(self, own: Enum | Domain, cursor: Cursor) -> None:
        if cursor.take("rename", "to"):
            self.move(own, own.name._replace(name=cursor.name()))
        elif cursor.take("set", "schema"):
            self.move(own, own.name._replace(schema=cursor.name()))
        elif isinstance(own, Enum):
            self._alter_enum(own, cursor)
        elif cursor.rest[1:] == ["not", "null"]:
            self._domains[own].table.columns["value"].not_null = cursor.word == "set"
        elif "default" not in cursor.rest[:2] and cursor.rest[-2:] != ["not", "null"]:
            self._domains[own].alter(cursor)

    def drop(self, own: Enum | Domain) -> None:
        self._catalog.enums.pop(own.name, None)
        self._catalog.domains.pop(own.name, None)

    def lose(self, own: Enum | Domain) -> None:
        """Its values cannot be known, so its columns need a declaration."""
        self._lost.add(own)
        self.drop(own)

    def finish(self) -> None:
        for domain, state in self._domains.items():
            state.finish()
            value, inner = state.table.columns["value"], domain.base.domain
            domain.not_null = value.not_null or bool(inner and inner.not_null)
            domain.values = value.values or (inner.values if inner else None)
        for table in self._catalog.tables.values():
            for column in table.columns.values():
                if (old := column.type) and (old.enum in self._lost or old.domain in self._lost):
                    column.type = _UNKNOWN
                elif old and old.enum:
                    column.type = replace(old, name=old.enum.name.name)

    def move(self, own: Enum | Domain, name: Name) -> None:
        self.drop(own)
        own.name = name
        if isinstance(own, Enum):
            self._catalog.enums[name] = own
        else:
            self._catalog.domains[name] = own
            self._domains[own].table.name = name

    def _alter_enum(self, enum: Enum, cursor: Cursor) -> None:
        if cursor.take("add", "value"):
            cursor.take("if", "not", "exists")
            label, side = self._label(enum, cursor), cursor.next()
            at = self._index(enum, cursor) + (side == "after") if side else len(enum.values)
            if label not in enum.values:
                enum.values.insert(at, label)
        elif cursor.take("rename", "value"):
            at, _ = self._index(enum, cursor), cursor.take("to")
            enum.values[at] = self._label(enum, cursor)

    def _index(self, enum: Enum, cursor: Cursor) -> int:
        place, label = cursor.copy(), self._label(enum, cursor)
        if label not in enum.values:
            raise place.error(f"{enum.name} has no value {label!r}")
        return enum.values.index(label)

    def _label(self, enum: Enum, cursor: Cursor) -> str:
        if not cursor.word or (label := string_value(cursor.word)) is None:
            raise cursor.unexpected("a string")
        if cursor.next()[0] in "eE" and "\\" in label:
            self._lost.add(enum)
        return label


@lru_cache(maxsize=1024)
def _built_in(text: str) -> SqlType | None:
    try:
        return sql_type(exp.DataType.build(text, dialect="postgres", udt=True), Catalog())
    except (SqlglotError, ValueError, TypeError):
        return None
