"""What the spec's queries do with the tables, and how the tables refer to each other."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from skillc.checks.fuzz.simulation.database import Column, ObservedDatabase, Row
from skillc.checks.fuzz.simulation.scheduling import Step
from skillc.compiler.sql.reader import read_catalog
from skillc.compiler.sql.resolve import resolve
from skillc.compiler.sql.syntax import UnreadableSql
from skillc.core.contract.effects import effects_of
from skillc.core.contract.model import Contract, Operation
from skillc.core.jsonvalue import Json
from skillc.core.sql import is_plain_insert, statements


class Tables:
    def __init__(self, contract: Contract, databases: Sequence[ObservedDatabase]) -> None:
        self._contract = contract
        self.all = {name: table for one in databases for name, table in one.tables.items()}
        self.references = dict(self._references_by_name())
        for database in databases:
            self.references |= database.references
        self.queries = contract.database.queries if contract.database else {}
        self.uses: dict[tuple[str, str], list[tuple[str, Column]]] = {}
        """For a query and its parameter: whether it is compared with or stored in which column."""
        self._named: dict[str, set[str]] = {}
        catalog = read_catalog(contract.database.ddl if contract.database else "")
        for name, query in self.queries.items():
            words = {word.strip('"') for one in statements(query.sql) for word in one.words}
            self._named[name] = {t for t in self.all if t.rpartition(".")[2].lower() in words}
            with suppress(UnreadableSql):
                for param, found in resolve(query.sql, catalog).parameters.items():
                    self.uses[name, param] = [
                        (use.kind, Column(str(use.origin[0].name), use.origin[1].name))
                        for use in found.uses
                        if use.origin
                    ]
        reading = (name for name, query in self.queries.items() if not is_plain_insert(query.sql))
        self.logs = set[str]().union(*self._named.values())
        self.logs.difference_update(*(self._named[name] for name in reading))
        """The tables to which the skill only appends, and which it never reads."""

    def used_by(self, operation: Operation) -> set[str]:
        """Every table, if a view, a function or another skill hides which ones it uses."""
        found: set[str] = set()
        for effect in effects_of(self._contract, operation):
            if effect.kind != "upstream":
                found |= self._named.get(effect.name) or set(self.all)
        return found

    def is_write(self, step: Step) -> bool:
        return step.kind == "query" and step.succeeded and self.queries[step.point.name].writes

    def root(self, column: Column) -> Column:
        """The column that this one refers to, directly or not."""
        seen = {column}
        while (parent := self.references.get(column)) and parent not in seen:
            seen.add(column := parent)
        return column

    def key_of(self, row: Row) -> dict[str, Json]:
        return {name: row.values[name] for name in self.all[row.table].key or row.values}

    def _references_by_name(self) -> Iterator[tuple[Column, Column]]:
        """`order_id` refers to `orders.order_id` or `orders.id`, even without a foreign key."""
        for parent, target in self.all.items():
            for name, table in self.all.items() if len(target.key) == 1 else ():
                for column in table.columns if name != parent else ():
                    stem = column.removesuffix("_id")
                    is_named = parent in (stem, f"{stem}s", f"{stem}es", f"{stem[:-1]}ies")
                    if is_named and stem != column and target.key[0] in (column, "id"):
                        yield Column(name, column), Column(parent, target.key[0])
