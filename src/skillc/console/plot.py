"""Calls, errors and latency over a period, as the coordinates of an SVG plot."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from skillc.console.rendering import link, milliseconds
from skillc.core.diagnostics import counted
from skillc.core.errors import SkillcError
from skillc.registry.connection import Registry, timestamp
from skillc.registry.log.traffic import Totals, earliest_change, totals_by_skill

PERIODS = {
    "1h": ("Last hour", timedelta(minutes=1), 60),
    "24h": ("Last 24 hours", timedelta(minutes=30), 48),
    "7d": ("Last 7 days", timedelta(hours=3), 56),
}
"""Each period's title, and the length and number of its intervals."""

_HEIGHT = 100
_LONGEST = max(step * count for _, step, count in PERIODS.values())


def _interval_bounds(period: str, now: datetime) -> list[datetime]:
    _, step, count = PERIODS[period]
    seconds = step.total_seconds()
    end = datetime.fromtimestamp((now.timestamp() // seconds + 1) * seconds, UTC)
    return [end - step * remaining for remaining in range(count, -1, -1)]


@dataclass(frozen=True)
class Bar:
    title: str
    parts: list[tuple[str, float, float]]
    """Each part's CSS class, top and height."""


class Figure(NamedTuple):
    label: str
    value: str
    link: str | None = None
    """The address of the list of the calls that it counts."""
    tone: str = ""


@dataclass(frozen=True)
class Plot:
    calls: int
    figures: list[Figure]
    bars: list[Bar]
    latency: str
    """An SVG path. It has gaps where there were no calls."""
    max_calls: int
    max_ms: float
    ticks: list[str]


class Traffic:
    """Remembers the totals of past intervals, since counting them reads each of their records."""

    def __init__(self) -> None:
        self._totals: dict[tuple[datetime, datetime], dict[str, Totals]] = {}
        self._counted_at: datetime | None = None
        self._lock = threading.Lock()

    def plots(self, db: Registry, period: str, skill_ids: Sequence[str]) -> dict[str, Plot]:
        if period not in PERIODS:
            raise SkillcError(f"The period must be one of {', '.join(PERIODS)}.")
        with self._lock:
            self._drop_outdated(db, now := db.now())
            bounds = _interval_bounds(period, now)
            *past, (start, _) = pairwise(bounds)
            for interval in past:
                if interval not in self._totals:
                    self._totals[interval] = totals_by_skill(db, *interval)
            counts = [*(self._totals[one] for one in past), totals_by_skill(db, start, now)]
        window = {"live": "on", "since": timestamp(bounds[0]), "until": timestamp(now)}
        return {
            skill_id: _plot(
                bounds,
                [totals.get(skill_id, Totals()) for totals in counts],
                {"skill": skill_id, **window},
            )
            for skill_id in skill_ids
        }

    def _drop_outdated(self, db: Registry, now: datetime) -> None:
        """A call belongs to the interval in which it began, but may be logged much later."""
        changed = earliest_change(db, self._counted_at) if self._counted_at else None
        self._counted_at = now
        self._totals = {
            (start, end): totals
            for (start, end), totals in self._totals.items()
            if end > now - _LONGEST and (changed is None or timestamp(end) <= str(changed))
        }


def _figures(total: Totals, search: dict[str, str]) -> list[Figure]:
    counts = (
        ("Calls", total.calls, "", ""),
        ("Refused (4xx)", total.refused, "4xx", ""),
        ("Failed (5xx)", total.failed, "5xx", "bad"),
        ("Unfinished", total.unfinished, "unfinished", "warn"),
    )
    return [
        *(
            Figure(label, f"{n:,}", link("calls", **search, status=status), tone if n else "")
            for label, n, status, tone in counts
        ),
        Figure("Median", milliseconds(total.percentile_ms(50))),
        Figure("95th percentile", milliseconds(total.percentile_ms(95))),
    ]


def _plot(bounds: Sequence[datetime], intervals: Sequence[Totals], search: dict[str, str]) -> Plot:
    total, medians = Totals.of(intervals), [totals.percentile_ms(50) for totals in intervals]
    max_calls = math.ceil(_rounded_up(max(totals.calls for totals in intervals)))
    max_ms = _rounded_up(max(median or 0 for median in medians))
    path, is_drawing = [], False
    for index, median in enumerate(medians):
        if median is not None:
            top = _HEIGHT * (1 - median / max_ms)
            path.append(f"{'L' if is_drawing else 'M'}{index + 0.125},{top:.1f}h0.75")
        is_drawing = median is not None
    pattern = "%b %d" if bounds[-1] - bounds[0] > timedelta(days=1) else "%H:%M"
    return Plot(
        calls=total.calls,
        figures=_figures(total, search),
        bars=[_bar(start, one, max_calls) for start, one in zip(bounds, intervals, strict=False)],
        latency="".join(path),
        max_calls=max_calls,
        max_ms=max_ms,
        ticks=[f"{moment:{pattern}}" for moment in bounds[:: len(intervals) // 4]],
    )


def _bar(start: datetime, totals: Totals, max_calls: int) -> Bar:
    counts = {"bad": totals.failed + totals.unfinished, "warn": totals.refused}
    counts["calls"] = totals.calls - sum(counts.values())
    parts, top = [], float(_HEIGHT)
    for name, count in counts.items():
        if count:
            height = max(_HEIGHT * count / max_calls, 1.5)  # One error in a million must show.
            top -= height
            parts.append((name, round(top, 1), round(height, 1)))
    return Bar(
        f"{start:%Y-%m-%d %H:%M} UTC: {counted(totals.calls, 'call')}, {totals.refused:,} 4xx, "
        f"{totals.failed:,} 5xx, {totals.unfinished:,} unfinished, "
        f"median {milliseconds(totals.percentile_ms(50))}",
        parts,
    )


def _rounded_up(value: float) -> float:
    """Rounds a maximum up to the value at the top of its axis."""
    if value <= 0:
        return 1
    unit: float = 10 ** math.floor(math.log10(value))
    return math.ceil(value / unit) * unit
