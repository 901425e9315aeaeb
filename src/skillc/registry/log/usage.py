"""Counts of the calls and writes in the log, and who made them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from skillc.registry.connection import Registry
from skillc.registry.log import calls
from skillc.runtime.db.connection import Row

FIGURES = ("calls", "succeeded", "refused", "failed", "writes")

_IS_KNOWN = "skill_id IN (SELECT skill_id FROM skills)"
_GROUP = f"""
    CASE WHEN {_IS_KNOWN} THEN skill_id END AS skill,
    CASE WHEN {_IS_KNOWN} THEN version END AS version, operation, read_only AS staging
"""
_CALLS = "coalesce(call_count, 1)"
# An action that was simulated, or never sent, wrote nothing. Any other may have.
_WRITES = {
    "postgres": """(
        SELECT count(*) FROM
        json_array_elements(CASE json_typeof(actions) WHEN 'array' THEN actions END) AS action
        WHERE action->>'writes' = 'true'
            AND action->>'simulated' IS DISTINCT FROM 'true' AND action->>'outcome' <> 'not_sent'
    )""",
    "sqlite": """(
        SELECT count(*) FROM json_each(CASE WHEN json_valid(actions) THEN actions END)
        WHERE type = 'object' AND json_extract(value, '$.writes')
            AND json_extract(value, '$.simulated') IS NOT 1
            AND json_extract(value, '$.outcome') <> 'not_sent'
    )""",
}


def by_operation(db: Registry, criteria: calls.Filter) -> list[Row]:
    """Counts calls and writes by operation. An unknown skill or version is grouped as None."""
    where, values = criteria.sql()
    rows = db.rows(
        f"""
        SELECT {_GROUP},
            sum({_CALLS}) AS calls,
            sum(CASE WHEN status < 400 THEN {_CALLS} ELSE 0 END) AS succeeded,
            sum(CASE WHEN status BETWEEN 400 AND 499 THEN {_CALLS} ELSE 0 END) AS refused,
            sum(CASE WHEN coalesce(status, 500) >= 500 THEN {_CALLS} ELSE 0 END) AS failed,
            sum(CASE WHEN part = 'end' THEN {_WRITES[db.connection.dialect]} ELSE 0 END) AS writes
        FROM {calls.RECORDS} WHERE {where} GROUP BY 1, 2, 3, 4
        """,
        *values,
    )
    running = _writes_of_running_calls(db, where, values)
    for row in rows:
        key = row["skill"], row["version"], row["operation"], bool(row["staging"])
        row |= {"staging": key[3], "writes": int(row["writes"]) + running[key]}
    return sorted(rows, key=_order)


def _order(row: Row) -> list[object]:
    """A sort key that puts nulls last, since the databases order them differently."""
    names = (row[name] for name in ("skill", "staging", "version", "operation"))
    return [
        (name is None, str(name).zfill(10) if isinstance(name, int) else str(name))
        for name in names
    ]


def added_up(rows: Sequence[Row]) -> Row:
    return {name: sum(row[name] for row in rows) for name in FIGURES}


def by_caller(db: Registry, criteria: calls.Filter, limit: int) -> list[Row]:
    """The callers with the most calls. `callers` in each row is how many there are in all."""
    where, values = criteria.sql()
    return db.rows(
        f"SELECT user_id, key_id, client_id, sum({_CALLS}) AS calls, min(time) AS first, "
        f"max(time) AS last, count(*) OVER () AS callers FROM {calls.RECORDS} "
        f"WHERE {where} AND user_id IS NOT NULL GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT ?",
        *(*values, limit),
    )


def without_caller(db: Registry, criteria: calls.Filter) -> int:
    where, values = criteria.sql()
    select = f"SELECT sum({_CALLS}) FROM {calls.RECORDS} WHERE {where} AND user_id IS NULL"
    return int(db.value(select, *values) or 0)


def _writes_of_running_calls(db: Registry, where: str, values: list[object]) -> Counter[object]:
    counts = Counter[object]()
    select = f"SELECT call_id, {_GROUP} FROM {calls.RECORDS} WHERE {where} AND part = 'start'"
    for row in db.rows(select, *values):
        key = row["skill"], row["version"], row["operation"], bool(row["staging"])
        # A damaged record is skipped here, and `verify` reports it.
        with suppress(ValueError, TypeError, LookupError):
            counts[key] += sum(
                action["writes"] and not action["simulated"] and action["outcome"] != "not_sent"
                for action in calls.actions_so_far(db, row["call_id"])
            )
    return counts
