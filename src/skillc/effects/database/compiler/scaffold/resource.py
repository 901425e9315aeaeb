"""Decides which part each column of a table plays in a new skill's API."""

import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from skillc.compiler.sql.catalog import DEFAULT_SCHEMA, Catalog, Name, Table
from skillc.compiler.sql.values import INTEGERS, TEXTS
from skillc.core.diagnostics import suggestion
from skillc.core.errors import SkillcError
from skillc.core.names import deduplicate, snake_case
from skillc.effects.database.compiler.scaffold.fields import Field, field_of

_OWNER_TYPES = (*TEXTS, *INTEGERS, "uuid")
_KEY_TYPES = (*_OWNER_TYPES, "date", "timestamp", "timestamptz", "time", "bool", "numeric")
_AUTH_USERS = Name("auth", "users")


@dataclass(frozen=True)
class Resource:
    table: Table
    fields: list[Field]
    """All but the owner."""
    owner: Field | None
    keys: list[Field]
    """What tells the caller's rows apart. Empty if each user has one row."""

    @property
    def shown(self) -> list[Field]:
        return [one for one in self.fields if one.given is not None]

    @property
    def minted(self) -> list[Field]:
        """A key that neither the database nor the caller should choose."""
        is_alone = len(self.keys) == 1 and not references(self.table, self.keys[0].name)
        return [one for one in self.keys if is_alone and one.has_type("uuid") and one.is_required]

    @property
    def created(self) -> list[Field]:
        """What a caller may give for a new row."""
        is_alone = len(self.keys) == 1
        chosen = [*self.minted, *(one for one in self.keys if is_alone and one.has_default)]
        return [f for f in self.fields if f.taken and not f.is_automatic and f not in chosen]

    @property
    def changed(self) -> list[Field]:
        return [one for one in self.created if one not in self.keys]

    def parameter(self, field: Field, prefix: str = "") -> str:
        """The name of a query's parameter, which is the same in SQL and in Python."""
        return self._parameters[f"{prefix} {field.name}"]

    @cached_property
    def _parameters(self) -> Mapping[str, str]:
        preferred = {
            f"{prefix} {name}": ascii_name(f"{prefix} {name}", "value")
            for prefix in ("", "set", "after")
            for name in self.table.columns
        }
        return deduplicate(preferred, {"self", "models"})


def resource_of(catalog: Catalog, name: str, owner_name: str | None) -> Resource:
    tables = {str(key): table for key, table in catalog.tables.items()}
    table = tables[_chosen(name.removeprefix(f"{DEFAULT_SCHEMA}."), tables, "the schema", "table")]
    if table.view:
        raise SkillcError(f"{table.name} is a view: name a table")
    if not table.is_followed:
        raise SkillcError(
            f"the columns of {table.name} cannot be known from this schema: "
            "give --schema the output of pg_dump --schema-only"
        )
    fields = {key: field_of(table, column) for key, column in table.columns.items()}
    owner_name = owner_name or _supabase_owner(table)
    owner = None
    if owner_name:
        owner = fields.pop(_chosen(owner_name, fields, str(table.name), "column"))
        if not owner.has_type(*_OWNER_TYPES) or owner.is_automatic:
            raise SkillcError(f"{table.name}.{owner.name} cannot hold the caller's user id")
    elif table.has_row_security:
        raise SkillcError(
            f"{table.name} has row-level security, so its rows are not for every caller: "
            "give --owner COLUMN, or write a skill with row_security by hand"
        )
    names = [one for one in _key(table) if one in fields]
    fields |= {one: _as_key(table, fields[one]) for one in names}
    for one in fields.values():
        if one.is_required and one.taken is None:
            raise SkillcError(
                f"{table.name}.{one.name} needs a value, and skillc has no JSON schema for its "
                "type: give it a default, or write this skill by hand"
            )
    if not any(one.given for one in fields.values()):
        raise SkillcError(f"{table.name} has no column that a skill could return")
    return Resource(table, list(fields.values()), owner, [fields[one] for one in names])


def references(table: Table, column: str) -> list[Table]:
    """The table that the column's foreign key names, the one that its key names, and so on."""
    found: list[Table] = []
    columns: tuple[str, ...] = (column,)
    while key := next((one for one in table.foreign_keys if one.columns == columns), None):
        if key.target in found:
            break
        found.append(table := key.target)
        columns = table.primary_key
    return found


def ascii_name(text: str, fallback: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return snake_case(letters, fallback)


def _chosen(name: str, known: Mapping[str, object], place: str, kind: str) -> str:
    """As in SQL, a name may be quoted, or be in another case."""
    options = (name, name.replace('"', ""), name.lower())
    if found := next((one for one in options if one in known), None):
        return found
    raise SkillcError(f"{place} has no {kind} {name}; {suggestion(name, known)}")


def _supabase_owner(table: Table) -> str | None:
    """Without its owner, a Supabase table would be open to every caller."""
    columns = table.columns.values()
    filled = [one.name for one in columns if "auth.uid()" in (one.default or "").replace('"', "")]
    users = [
        one.name
        for one in columns
        if any(target.name == _AUTH_USERS for target in references(table, one.name))
    ]
    if len(found := filled or users) > 1:
        raise SkillcError(f"say whose a row is, with --owner {' or --owner '.join(found)}")
    return next(iter(found), None)


def _key(table: Table) -> tuple[str, ...]:
    def candidates() -> Iterator[tuple[str, ...]]:
        yield table.primary_key
        yield from (key for key in table.unique if all(table.columns[n].not_null for n in key))

    if key := next(filter(None, candidates()), None):
        return key
    raise SkillcError(f"{table.name} has no primary key, so a path cannot name one of its rows")


def _as_key(table: Table, field: Field) -> Field:
    own = field.column.type
    if not (own and field.taken and (own.enum or field.has_type(*_KEY_TYPES))):
        raise SkillcError(f"the key {table.name}.{field.name} has a type that cannot be in a path")
    if not field.has_type(*TEXTS) or "enum" in field.taken:
        return field
    # Clients take "." and ".." in a path for steps.
    return replace(field, taken=field.taken | {"pattern": r"^\.*[^.]"})
