"""Finds by names alone which owned tables some SQL may reach, where it cannot be followed."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from skillc.compiler.sql.catalog import Catalog, Column, Table
from skillc.compiler.sql.values import Origin

# These built-in functions take a query, a table or a schema as text.
_RUNS_TEXT = re.compile(
    r"(query|table|cursor|schema|database)_to_xml|dblink|crosstab|connectby|ts_stat|ts_rewrite"
)
_CALL = re.compile(r'([\w$]+)"?\s*\(')


class OwnedNames:
    def __init__(self, catalog: Catalog, owners: Collection[Column]) -> None:
        self._catalog, self._owners = catalog, owners

    def reached_by(self, sql: str) -> Iterator[Origin]:
        """The owner columns of the tables that it names, also through views and functions."""
        return self._in_text(sql, set())

    def called_by(self, function: str) -> Iterator[Origin]:
        return self._in_function(function, set())

    def owners(self, table: Table) -> list[Origin]:
        """Its owner columns, or else those of its parents and of its partitions or children."""
        if own := [one for one in self._origins if one.table is table]:
            return own
        lineage = _lineage(table)
        return [
            one for one in self._origins if one.table in lineage or table in _lineage(one.table)
        ]

    def _in_text(self, sql: str, seen: set[Table | str]) -> Iterator[Origin]:
        text = sql.lower()
        for table, name in self._relations.items():
            if table not in seen and name.search(text):
                seen.add(table)
                yield from self._in_text(table.view.sql, seen) if table.view else self.owners(table)
        for function in _CALL.findall(text):
            yield from self._in_function(function, seen)

    def _in_function(self, name: str, seen: set[Table | str]) -> Iterator[Origin]:
        if name not in seen:
            seen.add(name)
            yield from self._origins if _RUNS_TEXT.match(name) else ()
            for own, texts in self._catalog.function_texts.items():
                yield from self._in_text(" ".join(texts), seen) if own.lower() == name else ()

    @cached_property
    def _origins(self) -> list[Origin]:
        tables = self._catalog.tables.values()
        return [Origin(t, one) for t in tables for one in t.columns.values() if one in self._owners]

    @cached_property
    def _relations(self) -> dict[Table, re.Pattern[str]]:
        return {
            table: re.compile(rf"(?<![\w$]){re.escape(table.name.name.lower())}(?![\w$])")
            for table in self._catalog.tables.values()
            if table.view or self.owners(table)
        }


def _lineage(table: Table) -> list[Table]:
    found = [table]
    for one in found:
        found += (parent for parent in one.parents if parent not in found)
    return found
