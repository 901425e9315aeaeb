"""Counts the rows that break a skill's invariants. The rows themselves never leave the database."""

from dataclasses import replace

from skillc.core.contract.model import Contract, Query
from skillc.core.sql import statements
from skillc.effects.database.runtime.pools import SkillDatabase, effect_error
from skillc.effects.database.runtime.queries import DeclaredQuery
from skillc.runtime.db.connection import Connection, SqlError

_SECONDS = 300


async def count_violations(contract: Contract, database: SkillDatabase, invariant: Query) -> int:
    """Raises EffectError, whose message quotes no value."""
    selects = "; ".join(statement.text() for statement in statements(invariant.sql))
    sql = f"SELECT count(*) AS found FROM ({selects}) AS violations"
    columns = {"found": contract.schemas.compile({"type": "integer"})}
    query = DeclaredQuery(contract, replace(invariant, sql=sql, rows="one", columns=columns))
    query.seconds = _SECONDS

    def count(connection: Connection) -> int:
        # With this setting, a policy that would hide rows is an error, and not a count of 0.
        connection.begin(False, _SECONDS, {"row_security": "off"})
        row = query.answer(connection.run(query, {}))
        connection.rollback()
        return int(row["found"])

    lease = await database.acquire(writes=False)
    try:
        return await lease.run(count)
    except SqlError as error:
        raise effect_error("the query", error) from None
    finally:
        lease.release()
