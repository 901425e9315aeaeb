"""Counts of the calls and writes in the log, and who made them."""

from collections import Counter

from skillc.registry import calls
from skillc.registry.connection import Registry
from skillc.runtime.db.connection import Row

_GROUP = "skill_id, version, operation, read_only"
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
    """Calls that were refused before they reached a version are counted together."""
    where, values = criteria.sql()
    known = "version IS NOT NULL AND (skill_id, version) IN (SELECT skill_id, version FROM skills)"
    rows = db.rows(
        f"""
        SELECT CASE WHEN {known} THEN skill_id END AS skill,
            CASE WHEN {known} THEN version END AS version, operation, read_only AS staging,
            sum({_CALLS}) AS calls,
            sum(CASE WHEN status BETWEEN 400 AND 499 THEN {_CALLS} ELSE 0 END) AS refused,
            sum(CASE WHEN coalesce(status, 500) >= 500 THEN {_CALLS} ELSE 0 END) AS failed,
            sum(CASE WHEN part = 'end' THEN {_WRITES[db.connection.dialect]} ELSE 0 END) AS writes
        FROM {calls.RECORDS} WHERE {where} GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
        """,
        *values,
    )
    running = _writes_of_running_calls(db, where, values)
    for row in rows:
        key = row["skill"], row["version"], row["operation"], bool(row["staging"])
        row |= {"staging": key[3], "writes": int(row["writes"]) + running[key]}
    return rows


def by_caller(db: Registry, criteria: calls.Filter, limit: int) -> list[Row]:
    """The callers with the most calls. `callers` in each row is how many there are in all."""
    where, values = criteria.sql()
    return db.rows(
        f"SELECT user_id, key_id, client_id, sum({_CALLS}) AS calls, min(time) AS first, "
        f"max(time) AS last, count(*) OVER () AS callers FROM {calls.RECORDS} "
        f"WHERE {where} AND user_id IS NOT NULL GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT ?",
        *(*values, limit),
    )


def _writes_of_running_calls(db: Registry, where: str, values: list[object]) -> Counter[object]:
    counts = Counter[object]()
    select = f"SELECT call_id, {_GROUP} FROM {calls.RECORDS} WHERE {where} AND part = 'start'"
    for row in db.rows(select, *values):
        key = row["skill_id"], row["version"], row["operation"], bool(row["read_only"])
        counts[key] += sum(
            action["writes"] and not action["simulated"] and action["outcome"] != "not_sent"
            for action in calls.actions_so_far(db, row["call_id"])
        )
    return counts
