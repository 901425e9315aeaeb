"""Each declared query as an effect."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from skillc.core.contract.effects import CallerValue, Effect
from skillc.core.contract.model import ADDED_MARK, Api, Contract, Query
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import Schema
from skillc.core.schema.views import Direction
from skillc.core.sql import is_plain_insert

_TRANSACTION_STEPS = tuple(("transaction", step) for step in ("begin", "commit", "rollback"))


@dataclass(frozen=True, eq=False)
class QueryEffect(Effect):
    query: Query
    role: str | None

    @property
    def definition(self) -> object:
        return self.writes, self.query.sql.strip(), self.query.sources, self.role

    def signature(self, describe: Callable[[Schema, Direction], Json]) -> object:
        params = {name: describe(one, "request") for name, one in self.query.params.items()}
        columns = {name: describe(one, "response") for name, one in self.query.columns.items()}
        return params, columns, self.query.rows


def effects(contract: Contract) -> Iterator[Effect]:
    api = Api(contract.document, contract.schemas, {}, contract.limits)
    role = contract.database.role if contract.database else None
    for name, query in queries_of(contract).items():
        is_destructive = query.writes and not is_plain_insert(query.sql)
        yield QueryEffect(
            *("query", name, name, query.writes, is_destructive, api, query, role),
            from_caller=from_caller(query),
            sees_claims=role is not None,
            also_allows=_TRANSACTION_STEPS,
        )


def queries_of(contract: Contract | None) -> Mapping[str, Query]:
    return contract.database.queries if contract and contract.database else {}


def is_inferred(schema: Schema) -> bool:
    """Whether skillc wrote this schema of a parameter or a column."""
    return bool(schema.keywords.get(ADDED_MARK))


def has_inferred_types(contract: Contract) -> bool:
    """Whether any type was inferred from the skill's schema."""
    queries = queries_of(contract).values() if contract.database and contract.database.ddl else ()
    return any(
        map(is_inferred, (s for q in queries for s in (*q.params.values(), *q.columns.values())))
    )


def from_caller(query: Query) -> dict[str, CallerValue]:
    """The parameters that have an `x-from`."""
    return {
        name: CallerValue(str(source), query.params[name]) for name, source in query.sources.items()
    }
