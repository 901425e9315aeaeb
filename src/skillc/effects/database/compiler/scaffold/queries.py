"""The SQL of a new skill, and the arguments that its handlers pass."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from sqlglot.dialects import DuckDB, Postgres

from skillc.compiler.codegen.literals import literal
from skillc.compiler.codegen.models_view import attribute_names
from skillc.compiler.sql.catalog import DEFAULT_SCHEMA, Name, Table
from skillc.compiler.sql.values import TEXTS
from skillc.effects.database.compiler.scaffold.fields import Field, field_of
from skillc.effects.database.compiler.scaffold.resource import Resource, references

# DuckDB reserves the words that PostgreSQL does. The names of most types need no quotes.
_KEYWORDS = {
    *DuckDB.Generator.RESERVED_KEYWORDS,
    *("authorization", "binary", "collation", "concurrently", "freeze", "interval", "user"),
    *("verbose", "variadic", "system_user", "current_schema", "similar"),
    *(
        word.lower()
        for word, kind in Postgres.Tokenizer.KEYWORDS.items()
        if kind not in Postgres.Parser.TYPE_TOKENS
    ),
}
_TYPED_LITERAL = re.compile(r"[-0-9.]+|true|false|'[^']*'::.*", re.IGNORECASE)
_TEXT_LITERAL = re.compile(r"'([^']|'')*'")
_SEEDED_USERS = tuple(f"00000000-0000-4000-8000-00000000000{n}" for n in (1, 2, 3))


class Query(NamedTuple):
    sql: str
    arguments: list[str]
    """As a handler passes them."""


class Queries:
    def __init__(self, resource: Resource, is_portable: bool) -> None:
        self._resource, self._is_portable = resource, is_portable
        self._table = qualified(resource.table.name)
        self._columns = _listed(quoted(one.name) for one in resource.shown)
        self._owner = [resource.owner] if resource.owner else []
        names = [resource.parameter(one) for one in resource.keys]
        self._path = [f"{name}=request.path.{own}" for name, own in attribute_names(names).items()]
        self._one_row = "WHERE " + " AND ".join(map(self._equal, [*resource.keys, *self._owner]))

    def create(self) -> Query:
        resource = self._resource
        fields = [*resource.minted, *self._owner, *resource.created]
        values, arguments = [], [f"{resource.parameter(f)}=ctx.new_uuid()" for f in resource.minted]
        for one in fields:
            default = self._default(one) if one in resource.created else None
            values.append(self._value(one, default))
        stamped = [one for one in resource.fields if one.stamp and not one.has_default]
        fields += stamped
        values += (str(one.stamp) for one in stamped)
        arguments += self._arguments(resource.created, lambda one: one.has_default)
        names = _listed(quoted(one.name) for one in fields)
        given = f"({names})\nVALUES ({_listed(values)})" if fields else "DEFAULT VALUES"
        return Query(f"INSERT INTO {self._table} {given}\nRETURNING {self._columns}", arguments)

    def get(self) -> Query:
        return Query(f"SELECT {self._columns}\nFROM {self._table}\n{self._one_row}", self._path)

    def page(self) -> Query:
        resource = self._resource
        after = [resource.parameter(one, "after") for one in resource.keys]
        keys = ", ".join(quoted(one.name) for one in resource.keys)
        slots = ", ".join(f":{name}" for name in after)
        is_later = f"({keys}) > ({slots})" if len(after) > 1 else f"{keys} > {slots}"
        page = " OR ".join([*(f":{name} IS NULL" for name in after), is_later])
        where = " AND ".join([*map(self._equal, self._owner), f"({page})"])
        sql = f"SELECT {self._columns}\nFROM {self._table}\nWHERE {where}\nORDER BY {keys}"
        attributes = attribute_names([one.name for one in resource.keys]).values()
        arguments = [
            f"{name}=after.{own} if after else None"
            for name, own in zip(after, attributes, strict=True)
        ]
        return Query(f"{sql}\nLIMIT :limit", [*arguments, "limit=limit + 1"])

    def update(self) -> Query:
        resource = self._resource
        names = [quoted(one.name) for one in resource.changed]
        changes = [
            f"{name} = {self._value(one, name)}"
            for name, one in zip(names, resource.changed, strict=True)
        ]
        stamps = (one for one in resource.fields if one.is_update_time and one not in resource.keys)
        changes += (f"{quoted(one.name)} = {one.stamp}" for one in stamps)
        listed = ",\n  ".join(changes)
        sql = f"UPDATE {self._table} SET\n  {listed}\n{self._one_row}\nRETURNING {self._columns}"
        return Query(sql, [*self._path, *self._arguments(resource.changed, lambda _: True)])

    def delete(self) -> Query:
        return Query(f"DELETE FROM {self._table}\n{self._one_row}", self._path)

    def _equal(self, field: Field) -> str:
        return f"{quoted(field.name)} = :{self._resource.parameter(field)}"

    def _value(self, field: Field, otherwise: str | None) -> str:
        """Where null is a value, a second parameter says whether the field was sent."""
        name = self._resource.parameter(field)
        if otherwise is None:
            return f":{name}"
        if not field.is_nullable:
            return f"coalesce(:{name}, {otherwise})"
        is_sent = self._resource.parameter(field, "set")
        return f"CASE WHEN :{is_sent} THEN :{name} ELSE {otherwise} END"

    def _arguments(
        self, fields: list[Field], has_fallback: Callable[[Field], bool]
    ) -> Iterator[str]:
        attributes = attribute_names([one.name for one in fields])
        for one in fields:
            yield f"{self._resource.parameter(one)}=body.{attributes[one.name]}"
            if one.is_nullable and has_fallback(one):
                is_sent = f"{literal(attributes[one.name])} in body.model_fields_set"
                yield f"{self._resource.parameter(one, 'set')}={is_sent}"

    def _default(self, field: Field) -> str | None:
        """SQL allows DEFAULT only as a whole value, so the query repeats the column's."""
        default, own = field.column.default, field.column.type
        if default is None or own is None or self._is_portable:
            return default
        is_text = _TEXT_LITERAL.fullmatch(default) and field.has_type(*TEXTS)
        if is_text or (_TYPED_LITERAL.fullmatch(default) and not field.has_type(*TEXTS)):
            return default
        name = qualified(own.enum.name) if own.enum else own.name
        return f"CAST({default} AS {name}{'[]' * own.dimensions})"


def seed_sql(table: Table, column: str) -> str | None:
    """Adds the test users to the tables that the owner refers to. None if those need more."""
    script = ""
    for target in references(table, column):
        required = [n for n, c in target.columns.items() if c.not_null and not c.default]
        if len(key := target.primary_key) != 1 or not {*required} <= {*key}:
            return None
        if not field_of(target, target.columns[column := key[0]]).has_type("uuid"):
            return None
        # A sign-up trigger may copy the address.
        has_email = target.name.schema == "auth" and "email" in target.columns
        rows = ",\n".join(
            f"  ('{user}'" + f", 'user{n}@example.com'" * has_email + ")"
            for n, user in enumerate(_SEEDED_USERS, 1)
        )
        into = f"{qualified(target.name)} ({quoted(column)}{', email' * has_email})"
        script = f"INSERT INTO {into} VALUES\n{rows}\nON CONFLICT DO NOTHING;\n{script}"
    return script or None


def quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in _KEYWORDS
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def qualified(name: Name) -> str:
    return ".".join(map(quoted, name[name.schema == DEFAULT_SCHEMA :]))


def _listed(parts: Iterable[str]) -> str:
    """With commas, in lines that break only between the parts."""
    lines = [""]
    for part in parts:
        if lines[-1] and len(lines[-1] + part) > 64:
            lines.append("")
        lines[-1] += f"{part}, "
    return "\n  ".join(line.rstrip() for line in lines).removesuffix(",")
