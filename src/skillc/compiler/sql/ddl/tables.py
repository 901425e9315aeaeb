"""Follows one table through CREATE TABLE and ALTER TABLE."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from skillc.compiler.sql.catalog import Column, ForeignKey, SqlType, Table, Value
from skillc.compiler.sql.ddl.checks import allowed, listed_values
from skillc.compiler.sql.ddl.cursor import Cursor, SchemaError, Written, is_name, unquoted
from skillc.core.diagnostics import suggestion

CLAUSES = frozenset(
    {"constraint", "not", "null", "default", "primary", "unique", "check", "references"}
    | {"generated", "collate", "compression", "storage", "as", "using", "options"}
)
"""The words that end a column's type or its default."""
_TABLE_CONSTRAINTS = frozenset({"constraint", "primary", "unique", "check", "foreign"})
_SERIALS = {
    **dict.fromkeys(("smallserial", "serial2"), "int2"),
    **dict.fromkeys(("serial", "serial4"), "int4"),
    **dict.fromkeys(("bigserial", "serial8"), "int8"),
}
_SHAPELESS = frozenset(
    {"owner", "enable", "disable", "force", "cluster", "replica", "reset", "set", "options"}
)
_MAX_NAME = 63


@dataclass
class Constraint:
    kind: str
    """The end of the name that PostgreSQL would give it: pkey, key, check, fkey or excl."""
    columns: list[Column]
    values: tuple[Value, ...] | None = None
    is_valid: bool = True
    target: Table | None = None


def is_constraint(item: Cursor) -> bool:
    is_exclusion = item.word == "exclude" and item.rest[1:2] in (["using"], ["("])
    return is_exclusion or item.word in _TABLE_CONSTRAINTS


def keeps_columns(action: Cursor) -> bool:
    """Whether what is known of the columns stays true after this action of ALTER TABLE."""
    action = action.copy()
    if action.take("add"):
        return is_constraint(action)
    return action.word in _SHAPELESS and not action.take("set", "schema")


@dataclass(eq=False)
class TableState:
    table: Table
    read_type: Callable[[Cursor], SqlType | None]
    find_table: Callable[[Written], "TableState | None"] = lambda _: None
    is_domain: bool = False
    constraints: dict[str, Constraint] = field(default_factory=dict)
    indexes: dict[str, Constraint] = field(default_factory=dict)
    """The unique indexes over whole columns."""
    children: list["TableState"] = field(default_factory=list)
    """Its partitions, and the tables that inherit from it."""

    def copy_from(self, other: "TableState", *, defaults: bool, checks: bool) -> None:
        self.table.is_followed &= other.table.is_followed and not other.table.view
        for name, column in other.table.columns.items():
            copy = replace(column) if defaults else Column(name, column.type, column.not_null)
            self.table.columns.setdefault(name, copy)
        for name, one in other.constraints.items():
            if checks and one.kind == "check":
                columns = [self.table.columns[column.name] for column in one.columns]
                self.constraints[name] = replace(one, columns=columns)

    def add_column(self, item: Cursor, *, may_exist: bool = False) -> list[Callable[[], None]]:
        """Returns the steps that add its constraints, which may name later columns."""
        if not may_exist and unquoted(item.word or " ") in self.table.columns:
            raise item.error(f"{self.table.name} already has a column {item.word}")
        name = item.name()
        item.take("with", "options")
        column = self.table.columns.setdefault(name, Column(name, None))
        written = item.until(CLAUSES)
        if serial := _SERIALS.get(written.word):
            column.type, column.not_null, column.default = SqlType(serial), True, "nextval()"
        elif written.word:
            column.type = self.read_type(written)
        return self.read_clauses(item, column)

    def read_clauses(self, item: Cursor, column: Column) -> list[Callable[[], None]]:
        later: list[Callable[[], None]] = []
        while item.word:
            start = item.copy()
            if item.take("constraint"):
                item.name()
            if item.word in ("primary", "unique", "check", "references"):
                later.append(partial(self.add_constraint, start, column))
            self._read_clause(item, column)
        return later

    def _read_clause(self, item: Cursor, column: Column) -> None:
        if item.take("not", "null"):
            column.not_null = True
        elif item.take("default"):
            start = item.at
            item.at += item.word == "null"
            while item.until({*CLAUSES, "case"}) and item.word == "case":
                item.until(("end",))
            default = item.command.excerpt(start, item.at)
            column.default = None if default.lower().partition("::")[0] == "null" else default
        elif item.take("generated", "always", "as", "identity"):
            column.not_null, column.identity = True, "always"
        elif item.take("generated", "by", "default", "as", "identity"):
            column.not_null, column.identity = True, "by default"
        elif item.take("generated", "always", "as") or item.take("as"):
            column.is_generated = True
        elif item.take("not") and item.word not in ("deferrable", "distinct", "enforced"):
            raise item.unexpected("NULL")
        else:
            item.next()
        while item.until({*CLAUSES, "set"}) and item.take("set"):  # ON DELETE SET DEFAULT
            item.next()

    def add_constraint(self, item: Cursor, column: Column | None = None) -> None:
        name = item.name() if item.take("constraint") else None
        word = item.next()
        kinds = {"primary": "pkey", "unique": "key", "check": "check", "exclude": "excl"}
        added = Constraint(kinds.get(word, "fkey"), [column] if column else [])
        if word == "check":
            condition = item.group()
            named = dict.fromkeys(unquoted(one) for one in condition.rest if is_name(one))
            added.columns = [self.table.columns[one] for one in named if one in self.table.columns]
            if (listed := listed_values(condition)) and listed[0] in self.table.columns:
                added.columns, added.values = [self.table.columns[listed[0]]], listed[1]
            if item.take("no", "inherit") or item.take("not", "enforced"):
                added.values = None
            added.is_valid = not item.take("not", "valid")
        elif not column and word != "exclude":
            item.until(("(", "using"))
            if item.take("using", "index"):
                index = item.name()
                name, added.columns = name or index, self.indexes.pop(index, added).columns
            else:
                added.columns = [self.column(one) for one in item.group().items()]
        refers = word == "references" or (word == "foreign" and item.take("references"))
        if refers and (target := self.find_table(item.qualified())):
            added.target = target.table
        for one in added.columns if word == "primary" else ():
            one.not_null = True
        self.constraints[name or self.default_name(added)] = added

    def default_name(self, constraint: Constraint) -> str:
        """The name that PostgreSQL chooses, by which a later migration drops the constraint."""
        names = [column.name for column in constraint.columns if not self.is_domain]
        if constraint.kind == "pkey" or (constraint.kind == "check" and len(names) > 1):
            names = []
        for number in count():
            table, columns = self.table.name.name, "_".join(names)
            label = f"{constraint.kind}{number or ''}"
            while len(name := "_".join(filter(None, (table, columns, label)))) > _MAX_NAME:
                is_longer = len(table) > len(columns)
                table, columns = (table[:-1], columns) if is_longer else (table, columns[:-1])
            if name not in self.constraints:
                break
        return name

    def column(self, item: Cursor) -> Column:
        place, name = item.copy(), item.name()
        # SQLite ignores the case of quoted names too.
        columns = self.table.columns
        found = columns.get(name) or next((columns[n] for n in columns if n.lower() == name), None)
        if found is None and self.table.is_followed:
            raise place.error(f"{self.table.name} has no column {name}", suggestion(name, columns))
        return found or Column(name, None)

    def alter(self, action: Cursor, *, only: bool = False) -> None:
        is_local = action.word in ("no", "inherit") or keeps_columns(action)
        is_inherited = not is_local or "check" in action.rest
        for child in self.children if is_inherited and not only else ():
            try:
                child.alter(action.copy())
            except SchemaError:  # It has a column of its own with that name.
                child.table.is_followed = False
        if action.take("add"):
            self._add(action)
        elif action.take("drop", "constraint"):
            may_lack = action.take("if", "exists")
            self._drop_constraint(action.name(), may_lack)
        elif action.take("rename", "constraint"):
            old, _, new = action.name(), action.take("to"), action.name()
            if old in self.constraints:
                self.constraints[new] = self.constraints.pop(old)
        elif action.take("validate", "constraint"):
            if constraint := self.constraints.get(action.name()):
                constraint.is_valid = True
        elif action.word in ("drop", "rename", "alter") and action.rest[1:2] != ["constraint"]:
            verb, _ = action.next(), action.take("column")
            if (
                not action.take("if", "exists")
                or unquoted(action.word or " ") in self.table.columns
            ):
                self._change_column(verb, self.column(action), action)
        elif action.rest[1:] == ["row", "level", "security"] and action.word != "force":
            self.table.has_row_security = action.word == "enable"
        elif action.word not in {*_SHAPELESS, "alter", "no", "not", "of", "inherit", "detach"}:
            raise action.unexpected("an action such as ADD, ALTER, DROP or RENAME")

    def _add(self, action: Cursor) -> None:
        if is_constraint(action):
            return self.add_constraint(action)
        if action.take("not", "null"):
            self.column(action).not_null = True
            return None
        action.take("column")
        may_exist = action.take("if", "not", "exists")
        if not (may_exist and unquoted(action.word or " ") in self.table.columns):
            for step in self.add_column(action, may_exist=not self.table.is_followed):
                step()
        return None

    def _drop_constraint(self, name: str, may_lack: bool) -> None:
        if self.constraints.pop(name, None) or may_lack:
            return
        # PostgreSQL named it in another way than expected, so it may be any of them.
        for key, one in self.constraints.items():
            if key.rstrip("0123456789") == name.rstrip("0123456789"):
                one.values = None
        for column in self.table.columns.values():
            column.not_null &= not name.endswith(f"_{column.name}_not_null")

    def _change_column(self, verb: str, column: Column, action: Cursor) -> None:
        if verb == "drop":
            self.drop_column(column)
        elif verb == "rename":
            action.take("to")
            column.name = action.name()
            self.table.columns = {one.name: one for one in self.table.columns.values()}
        elif action.take("type") or action.take("set", "data", "type"):
            column.type = self.read_type(action.until(CLAUSES))
        elif action.rest[1:] == ["not", "null"]:
            column.not_null = action.word == "set"
        elif action.take("drop", "default"):
            column.default = None
        elif action.take("drop", "identity"):
            column.identity = None
        elif action.take("drop", "expression"):
            column.is_generated = False
        elif action.take("set", "generated"):
            column.identity = "always" if action.word == "always" else "by default"
        elif action.next() in ("set", "add") and action.word in ("default", "generated"):
            self._read_clause(action, column)

    def drop_column(self, column: Column) -> None:
        self.table.columns.pop(column.name, None)
        for owner in (self.constraints, self.indexes):
            for name in [name for name, one in owner.items() if column in one.columns]:
                del owner[name]

    def finish(self) -> None:
        """Writes what the remaining constraints mean into the table."""
        every = [*self.constraints.values(), *self.indexes.values()]
        keys = [(one.kind, tuple(column.name for column in one.columns)) for one in every]
        self.table.primary_key = next((names for kind, names in keys if kind == "pkey"), ())
        self.table.unique = [names for kind, names in keys if kind == "key" and names]
        for name, one in self.constraints.items():
            names = tuple(column.name for column in one.columns)
            if one.kind in ("pkey", "key"):
                self.table.named_keys[name] = names
            elif one.target:
                self.table.foreign_keys.append(ForeignKey(names, one.target))
        for child in self.children:
            child.table.parents.append(self.table)
        for column in self.table.columns.values():
            lists = [c.values for c in every if c.values and c.is_valid and c.columns == [column]]
            column.values = allowed(lists, column.type.name if column.type else "")
