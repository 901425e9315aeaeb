"""The tables, views and types that a schema defines. Unquoted names are in lower case."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

DEFAULT_SCHEMA = "public"
Value = str | int


class Name(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return self.name if self.schema == DEFAULT_SCHEMA else f"{self.schema}.{self.name}"


@dataclass(eq=False)
class Enum:
    name: Name
    values: list[str]


@dataclass(frozen=True)
class SqlType:
    name: str
    """As in pg_type, such as int4, varchar or timestamptz. For an array, the items' type."""
    length: int | None = None
    """The n of varchar(n) and char(n), or the precision of numeric."""
    scale: int | None = None
    dimensions: int = 0
    """More than 0 for an array."""
    enum: Enum | None = None
    domain: "Domain | None" = None
    """For a domain, the other fields are those of its base type."""


@dataclass(eq=False)
class Domain:
    name: Name
    base: SqlType
    not_null: bool = False
    values: tuple[Value, ...] | None = None
    """What a CHECK (VALUE IN (...)) allows."""


@dataclass(eq=False)
class Column:
    """Views refer to this object, so ALTER changes it in place."""

    name: str
    type: SqlType | None
    """None where the schema gives no type, as SQLite allows."""
    not_null: bool = False
    default: str | None = None
    """The SQL of its default. A serial column has one."""
    identity: str | None = None
    """Either "always" or "by default"."""
    is_generated: bool = False
    """GENERATED ALWAYS AS (expression)."""
    values: tuple[Value, ...] | None = None
    """What a valid CHECK (column IN (...)) allows."""


@dataclass(eq=False)
class Table:
    """A table or a view. Views refer to this object, so ALTER changes it in place."""

    name: Name
    columns: dict[str, Column] = field(default_factory=dict)
    """In their order. A view has none here: they follow from its query."""
    primary_key: tuple[str, ...] = ()
    unique: list[tuple[str, ...]] = field(default_factory=list)
    named_keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The primary key and the unique constraints, by their names."""
    foreign_keys: list["ForeignKey"] = field(default_factory=list)
    parents: list["Table"] = field(default_factory=list)
    """The tables whose rows include this one's, as it is a partition or inherits."""
    has_row_security: bool = False
    """Whether ENABLE ROW LEVEL SECURITY is certain to have run."""
    view: "View | None" = None
    is_followed: bool = True
    """False where the columns cannot be known, as for a table that a DO block makes or alters."""


class ForeignKey(NamedTuple):
    columns: tuple[str, ...]
    target: Table


@dataclass(frozen=True)
class View:
    sql: str
    """The query after AS."""
    column_names: tuple[str, ...]
    """The names in brackets after the view's own, if any."""
    tables: dict[Name, tuple[Table, dict[str, Column]]]
    """A view keeps the names and the `*` that it was created with."""
    is_security_invoker: bool = False


@dataclass
class Catalog:
    tables: dict[Name, Table] = field(default_factory=dict)
    enums: dict[Name, Enum] = field(default_factory=dict)
    domains: dict[Name, Domain] = field(default_factory=dict)
    functions: set[str] = field(default_factory=set)
    """The names of the schema's own functions, which may overload built-in ones."""
    function_texts: dict[str, list[str]] = field(default_factory=dict)
    """By name, each command that has created a function or a procedure."""
    is_complete: bool = True
    """False if the schema makes tables whose names it computes."""

    def snapshot(self, names: Iterable[Name]) -> dict[Name, tuple[Table, dict[str, Column]]]:
        """Those of the names that are tables or views, with the columns that they have so far."""
        found = {name: self.tables[name] for name in names if name in self.tables}
        return {name: (table, dict(table.columns)) for name, table in found.items()}
