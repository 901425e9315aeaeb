"""Counts and latencies of the live calls in a span of time."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

from skillc.registry.connection import Registry, timestamp
from skillc.registry.log import calls

# skillc's own refusals have no output and no action. A repeated answer comes from the store.
_RAN = """status IS NOT NULL AND replay_of IS NULL AND (
    status / 100 <> 4 AND status <> 503 OR output IS NOT NULL OR CAST(actions AS text) <> '[]'
)"""
# Durations are rounded to the digits that are shown, so that few different ones remain.
_ROUNDED = """CASE
    WHEN duration_us < 100000 THEN (duration_us + 50) / 100 * 100
    WHEN duration_us < 1000000 THEN (duration_us + 500) / 1000 * 1000
    ELSE (duration_us + 50000) / 100000 * 100000
END"""


@dataclass
class Totals:
    outcomes: Counter[int | None] = field(default_factory=Counter)
    """By the first digit of the status."""
    durations: Counter[int] = field(default_factory=Counter)
    """The durations of the calls that ran, in microseconds."""

    @classmethod
    def of(cls, parts: Iterable["Totals"]) -> "Totals":
        whole = cls()
        for part in parts:
            whole.outcomes.update(part.outcomes)
            whole.durations.update(part.durations)
        return whole

    @property
    def calls(self) -> int:
        return self.outcomes.total()

    @property
    def refused(self) -> int:
        return self.outcomes[4]

    @property
    def failed(self) -> int:
        return self.outcomes[5]

    @property
    def unfinished(self) -> int:
        return self.outcomes[None]

    def percentile_ms(self, percent: int) -> float | None:
        """The shortest duration that this share of the calls did not exceed."""
        left = math.ceil(self.durations.total() * percent / 100)
        for duration, count in sorted(self.durations.items()):
            if (left := left - count) <= 0:
                return duration / 1000
        return None


def totals_by_skill(db: Registry, since: datetime, until: datetime) -> dict[str, Totals]:
    where, values = calls.Filter(live=True, since=since, until=until).sql()
    found: dict[str, Totals] = {}
    select = (
        f"SELECT skill_id, status / 100 AS outcome, CASE WHEN {_RAN} THEN {_ROUNDED} END AS took, "
        f"sum(coalesce(call_count, 1)) AS total FROM skillc_log AS entry WHERE {where}"
    )
    queries = (f"{select} AND {kind} GROUP BY 1, 2, 3" for kind in calls.RECORD_KINDS)
    for row in chain.from_iterable(db.rows(query, *values) for query in queries):
        totals = found.setdefault(row["skill_id"], Totals())
        totals.outcomes[row["outcome"]] += int(row["total"])
        if row["took"] is not None:
            totals.durations[row["took"]] += int(row["total"])
    return found


def earliest_change(db: Registry, since: datetime) -> str | None:
    """The start of the oldest call that was logged since then, or "" if the log was pruned."""
    moment = timestamp(since - calls.COMMIT_LAG)
    if db.rows("SELECT 1 FROM skillc_history WHERE event = 'pruned' AND time >= ?", moment):
        return ""
    # With min() alone, the database would walk the index of times from the log's start.
    select = "SELECT min(time), count(*) FROM skillc_log WHERE logged_at >= ?"
    began: str | None = db.value(select, moment)
    return began
