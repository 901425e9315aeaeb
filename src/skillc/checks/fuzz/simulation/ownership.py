"""Decides whose a row is, and makes up the users of a simulation."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from random import Random

from skillc.checks.fuzz.seeded import SeedRow
from skillc.checks.fuzz.simulation.database import Column, Row, Snapshot
from skillc.checks.fuzz.simulation.history import State, scalars
from skillc.checks.fuzz.simulation.tables import Tables
from skillc.core.jsonvalue import Json
from skillc.core.samples.values import NoSampleError, Position, Sampler
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import conjuncts
from skillc.core.schema.validator import all_accept
from skillc.runtime.caller import Caller
from skillc.runtime.effects.environment import parse_text

USER_ID = "user_id"

_OTHER_NAMES = ("ada", "bob", *(f"00000000-0000-4000-8000-00000000000{n}" for n in (2, 3)))
_UUID = re.compile(r"[0-9a-f-]{36}")
_SIGNATURE = re.compile(r"(_by|^author|^editor|^actor)(_id)?$")
_MEMBERSHIP = re.compile(r"member|collaborator")
_SHARING = re.compile(r"member|collaborator|share|participant|grant|access|permission|_users$")
# As PostgreSQL prints a policy, with or without a SELECT around the function.
_FROM_TOKEN = r"[( ]*(?:SELECT )?\(*auth\.(?:uid\(\)|(email)\(\)|jwt\(\) ->> '(\w+)')"
_POLICY_COLUMN = (
    re.compile(rf"\((?P<column>\w+)(?:\)::\w+)? ={_FROM_TOKEN}"),
    re.compile(rf"{_FROM_TOKEN}[^=]*? = \(?(?P<column>\w+)\)"),
)


class Ownership:
    def __init__(self, tables: Tables, policies: Iterable[tuple[str, str]]) -> None:
        self._tables = tables
        self._foreign_rows = lru_cache(maxsize=64)(self._find_foreign_rows)
        self.columns: dict[Column, str] = {}
        """The columns that are tied to the caller, each with `user_id` or `claims.<name>`."""
        self._open_to_join: set[str] = set()
        self._schemas: dict[str, list[Schema]] = defaultdict(list)
        for name, query in tables.queries.items():
            for param, source in query.sources.items():
                self._schemas[str(source)].append(query.params[param])
                self._tie(tables.uses.get((name, param), ()), str(source))
        for table, rule in policies:
            for found in (found for one in _POLICY_COLUMN for found in one.finditer(rule)):
                claim = next((g for g in found.groups() if g and g != found["column"]), "sub")
                source = USER_ID if claim == "sub" else f"claims.{claim}"
                self._tie([("compared", Column(table, found["column"]))], source)

    def learn(self, state: State) -> None:
        """A handler may pass `ctx.user_id` itself, and a column's default may store it."""
        request = state.last.request
        user = request.user.user_id
        if user in request.values:
            return
        for step in state.last.steps:
            for param, value in step.arguments.items() if isinstance(step.arguments, dict) else ():
                if value == user:
                    self._tie(self._tables.uses.get((step.point.name, param), ()), USER_ID)
        for row in state.data.without(state.before.data):
            holding = (name for name, value in row.values.items() if value == user)
            self._tie([("stored", Column(row.table, name)) for name in holding], USER_ID)
            # What anyone can join is not private to its members.
            if user in row.values.values() and _MEMBERSHIP.search(row.table):
                old = {(one.table, str(self._tables.key_of(one))) for one in state.before.data.rows}
                parents = self._parents(state.data)[row]
                above = {(one.table, str(self._tables.key_of(one))) for one in parents}
                if (row.table, str(self._tables.key_of(row))) not in old and above <= old:
                    self._open_to_join.add(row.table)
                    self._foreign_rows.cache_clear()

    def users(self, default: Caller, seed: Snapshot) -> list[Caller]:
        """The two who own the most seeded rows, or made-up ones, and one who owns nothing."""
        rows: dict[str, list[Row]] = defaultdict(list)
        for row in seed.rows:
            owner = self._stored(row, USER_ID) or SeedRow.of(row.table, row.values).owner
            if owner and self._accepts(USER_ID, str(owner)):
                rows[str(owner)].append(row)
        seeded = [name for name, _ in Counter({k: len(v) for k, v in rows.items()}).most_common(2)]
        needs_uuid = all(map(_UUID.fullmatch, seeded or [default.user_id]))
        names = [default.user_id, *_OTHER_NAMES[2 * needs_uuid :], *self._samples(USER_ID)]
        new = (n for n in names if n not in rows and self._accepts(USER_ID, str(n)))
        chosen = list(dict.fromkeys([*seeded, *map(str, new)]))[: max(len(seeded) + 1, 2)]
        users: list[Caller] = []
        for name in chosen or [default.user_id]:
            claims = {}
            tied = (s.removeprefix("claims.") for s in self.columns.values() if s != USER_ID)
            for claim in dict.fromkeys([*default.claims, *tied]):
                own = rows.get(name) or ([] if users else seed.rows)
                taken = [user.claims[claim] for user in users]
                claims[claim] = self._claim(claim, default.claims.get(claim), own, taken)
            users.append(Caller(name, None, claims))
        return users

    def foreign_rows(self, data: Snapshot, user: Caller) -> set[Row]:
        """The rows that belong to others, and are not shared with this user.

        A row belongs to those whom it names, and to the owners of the rows that it refers to. A
        row that names the user, such as a membership, also shares the row that it refers to.
        """
        identity = frozenset({user.user_id, *map(str, scalars(dict(user.claims)))})
        return self._foreign_rows(tuple(data.tables.items()), identity)

    def _find_foreign_rows(
        self, tables: tuple[tuple[str, tuple[Row, ...]], ...], identity: frozenset[str]
    ) -> set[Row]:
        data = Snapshot(dict(tables))
        parents = self._parents(data)
        owned, shared = set(), set()
        for row in data.rows:
            tied = [v for name, v in row.values.items() if (row.table, name) in self.columns]
            if any(value is not None for value in tied):
                owned.add(row)
                is_private = _MEMBERSHIP.search(row.table) and row.table not in self._open_to_join
                owned.update(parents[row] if is_private else ())
        for row in data.rows:
            named = (
                value
                for name, value in row.values.items()
                if (row.table, name) in self.columns or not isinstance(value, int | float)
            )
            if not identity.isdisjoint(map(str, scalars(list(named)))):
                shared.add(row)
        owned = _with_children(owned, parents)
        joined = {
            parent
            for row in shared
            for parent in parents[row]
            if parent in owned or _SHARING.search(row.table)
        }
        return owned - _with_children(shared & owned | joined, parents)

    def names_an_owner(self, row: Row) -> bool:
        return any((row.table, name) in self.columns for name in row.values)

    def _parents(self, data: Snapshot) -> dict[Row, list[Row]]:
        parents: dict[Row, list[Row]] = defaultdict(list)
        for child, parent in self._tables.references.items():
            # To name a user or a tenant is not to share all that they own.
            if child in self.columns:
                continue
            index = {str(row.values.get(parent.name)): row for row in data.tables[parent.table]}
            for row in data.tables[child.table]:
                value = row.values.get(child.name)
                if value is not None and str(value) in index:
                    parents[row].append(index[str(value)])
        return parents

    def _tie(self, uses: Iterable[tuple[str, Column]], source: str) -> None:
        for kind, column in uses:
            # A column such as `created_by` that no query asks about only signs a shared row.
            is_owner = kind == "stored" and not _SIGNATURE.search(column.name)
            if (kind == "compared" or is_owner) and column.table in self._tables.all:
                self.columns.setdefault(column, source)
                self._foreign_rows.cache_clear()

    def _stored(self, row: Row, source: str) -> Json:
        tied = (
            v for k, v in row.values.items() if self.columns.get(Column(row.table, k)) == source
        )
        return next(tied, None)

    def _claim(self, claim: str, default: Json, rows: list[Row], taken: list[Json]) -> Json:
        source = f"claims.{claim}"
        for row in rows:
            stored = self._stored(row, source) or SeedRow.of(row.table, row.values).claims.get(
                claim
            )
            if stored is not None and self._accepts(source, stored):
                return stored
        schemas = self._schemas[source]
        if source not in self.columns.values() or conjuncts(*schemas).values:
            return default  # Such as a role, which several users have.
        options = [default, *self._samples(source), *_OTHER_NAMES[2:] * (not schemas)]
        return next((value for value in options if value and value not in taken), default)

    def _samples(self, source: str) -> Iterator[Json]:
        position = Position((source.rpartition(".")[2],))
        for attempt in range(2, 8) if self._schemas[source] else ():
            with suppress(NoSampleError):
                sampler = Sampler("request", Random(f"{source} {attempt}"))
                yield sampler.value(self._schemas[source], position, attempt)

    def _accepts(self, source: str, value: Json) -> bool:
        schemas = self._schemas[source]
        parsed = parse_text(schemas[0], value) if schemas and isinstance(value, str) else value
        return all_accept(schemas, "request", parsed)


def _with_children(rows: set[Row], parents: dict[Row, list[Row]]) -> set[Row]:
    while more := {r for r, above in parents.items() if r not in rows and rows.intersection(above)}:
        rows = rows | more
    return rows
