"""Lint for `database.invariants`. The rules for queries apply to them too."""

from collections.abc import Iterator
from contextlib import suppress

from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.sql import writes
from skillc.compiler.sql.catalog import Catalog
from skillc.compiler.sql.resolve import resolve
from skillc.compiler.sql.syntax import UnreadableSql
from skillc.core.contract.model import Database
from skillc.core.sql import statements
from skillc.effects.database.compiler.query_shape import in_sql, parsed


def unknown_names(invariants: Database, catalog: Catalog | None) -> Iterator[Finding]:
    for query in invariants.queries.values():
        with suppress(UnreadableSql):
            for message, hint in resolve(query.sql, catalog).unknown_names if catalog else ():
                yield in_sql(query, f"does not fit the schema: {message}", hint)


def parameters(invariants: Database) -> Iterator[Finding]:
    for query in invariants.queries.values():
        for name in (name for one in statements(query.sql) for name in one.parameters):
            yield in_sql(query, f"uses :{name}, and an invariant has no parameters")


def writing(invariants: Database) -> Iterator[Finding]:
    for query, _ in parsed(invariants):
        if writes(query.sql):
            yield in_sql(query, "writes or locks rows")
