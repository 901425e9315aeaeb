"""What the review and the data map say about queries."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, transition
from skillc.compiler.diff.effects import KindReview
from skillc.compiler.diff.exposure import Slots, exposures
from skillc.compiler.diff.permissions import differing, for_review
from skillc.compiler.diff.personal_fields import (
    TableAccess,
    classified_fields,
)
from skillc.core.contract.effects import Effect
from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import pointer
from skillc.effects.database.declaration import queries_of


class DatabaseReview(KindReview):
    def changes(self, old: Contract | None, new: Contract) -> Iterator[Change]:
        yield from _queries(old, new)
        if old:
            yield from _database(old, new)
            yield from _invariants(old, new)
        yield from _row_security(old, new)
        yield from _sources(old, new)

    def exposures(self, old: Contract | None, new: Contract) -> Iterator[Change]:
        return exposures(_query_slots(old), _query_slots(new), "", "")

    def tables(self, contract: Contract, effects: Iterable[Effect]) -> list[TableAccess]:
        return _tables(contract, [effect.name for effect in effects if effect.kind == "query"])


REVIEW = DatabaseReview()


def _queries(old: Contract | None, new: Contract) -> Iterator[Change]:
    old_entries, new_entries = queries_of(old), queries_of(new)
    for name, query in {**old_entries, **new_entries}.items():
        place, steps = f"query {name}", ("database", "queries", name)
        does = f"{'writes' if query.writes else 'reads'}: {' '.join(query.sql.split())}"
        if name not in new_entries:
            yield replace(for_review(rules.QUERY, place, "was removed", *steps), impact=Impact.SAFE)
        elif old is None or name not in old_entries:
            yield for_review(rules.QUERY, place, f"is new, and {does}", *steps)
        else:
            before = old_entries[name]
            if before.sql.strip() != query.sql.strip():
                yield for_review(rules.QUERY, place, f"changed, and now {does}", *steps, "sql")
            if before.rows != query.rows:
                what = f"rows went from {before.rows or 'a count'} to {query.rows or 'a count'}"
                yield for_review(rules.QUERY, place, what, *steps, "rows")
            for key in ("params", "columns"):
                for member in differing(getattr(before, key), getattr(query, key)):
                    what = f"{member} changed in its {key}"
                    yield for_review(rules.QUERY, place, what, *steps, key, member)


def _database(old: Contract, new: Contract) -> Iterator[Change]:
    before, after = old.database, new.database
    if before and after and before.dialect != after.dialect:
        what = f"the dialect went from {before.dialect} to {after.dialect}"
        yield for_review(rules.DATABASE, "database", what, "database", "dialect")
    if before and after and before.ddl.split() != after.ddl.split():
        what = "the schema changed; skillc never applies it to a configured database"
        yield for_review(rules.DATABASE, "database", what, "database", "schema")


def _invariants(old: Contract, new: Contract) -> Iterator[Change]:
    """A new invariant only adds a check, but a changed or removed one may hide a bug."""
    kept = new.database.invariants if new.database else {}
    for name, before in old.database.invariants.items() if old.database else ():
        words = kept[name].sql.split() if name in kept else []
        if words != before.sql.split():
            what = f"changed to: {' '.join(words)}" if words else "was removed"
            steps = "database", "invariants", name
            yield for_review(rules.DATABASE, f"invariant {name}", what, *steps)


def _row_security(old: Contract | None, new: Contract) -> Iterator[Change]:
    before, after = (one.database.role if one and one.database else None for one in (old, new))
    if before != after and new.database:
        what = transition("the row_security role", before, after)
        what += "" if after else ", so queries run as the database's own user for every caller"
        at = "/x-skill/database/row_security"
        yield Change(rules.DATABASE.id, Impact.REVIEW, "database", what, at)


def _sources(old: Contract | None, new: Contract) -> Iterator[Change]:
    for name, query in queries_of(new).items():
        earlier = queries_of(old).get(name)
        for param in query.params:
            before, after = earlier and earlier.sources.get(param), query.sources.get(param)
            if before != after:
                what = f"{param} comes from {after or 'the handler'}"
                what += f", and no longer from {before}" if before else ""
                at = query.pointer + pointer("params", param)
                yield Change(rules.QUERY.id, Impact.REVIEW, f"query {name}", what, at)


def _query_slots(contract: Contract | None) -> Slots:
    return {
        (query.name, key, name): (
            f"query {query.name}, {name} in its {key}",
            [schema],
        )
        for query in queries_of(contract).values()
        for key, schemas in (("params", query.params), ("columns", query.columns))
        for name, schema in schemas.items()
    }


def _tables(contract: Contract, names: list[str]) -> list[TableAccess]:
    if (database := contract.database) is None:
        return []
    from skillc.effects.database.compiler.tables import tables_of  # sqlglot is slow to import.

    tables: dict[str, TableAccess] = {}
    for name in names:
        query = database.queries[name]
        values = [*query.params.items(), *query.columns.items()]
        personal = classified_fields(((key, schema, None) for key, schema in values), None).personal
        for table_name, use in tables_of(query.sql, database.ddl).items():
            table = tables.setdefault(table_name, TableAccess(table_name, [], [], [], []))
            table.reads = sorted({*table.reads, *use.reads})
            table.writes = sorted({*table.writes, *use.writes})
            table.personal = sorted({*table.personal, *personal})
            table.queries.append(name)
    return [tables[name] for name in sorted(tables)]
