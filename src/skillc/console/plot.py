"""Calls, errors and latency over a period, as the coordinates of an SVG plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from skillc.console.rendering import milliseconds
from skillc.core.diagnostics import counted
from skillc.core.errors import SkillcError
from skillc.registry.calls import Totals, totals_by_skill
from skillc.registry.connection import Registry

PERIODS = {
    "1h": ("Last hour", timedelta(minutes=1), 60),
    "24h": ("Last 24 hours", timedelta(minutes=30), 48),
    "7d": ("Last 7 days", timedelta(hours=3), 56),
}
"""Each period's title, and the length and number of its intervals."""

_HEIGHT = 100
# A call counts when it has ended, but in the interval in which it began.
_SETTLED_AFTER = timedelta(minutes=10)
_KEPT_FOR = timedelta(hours=1)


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


@dataclass(frozen=True)
class Plot:
    total: Totals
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
        self._expires = datetime.min.replace(tzinfo=UTC)

    def plots(self, db: Registry, period: str, skill_ids: Sequence[str]) -> dict[str, Plot]:
        if period not in PERIODS:
            raise SkillcError(f"The period must be one of {', '.join(PERIODS)}.")
        if (now := db.now()) > self._expires:
            self._totals, self._expires = {}, now + _KEPT_FOR
        bounds, counted = _interval_bounds(period, now), []
        for interval in pairwise(bounds):
            if (totals := self._totals.get(interval)) is None:
                totals = totals_by_skill(db, *interval)
                if interval[1] < now - _SETTLED_AFTER:
                    self._totals[interval] = totals
            counted.append(totals)
        return {
            skill_id: _plot(bounds, [totals.get(skill_id, Totals()) for totals in counted])
            for skill_id in skill_ids
        }


def _plot(bounds: Sequence[datetime], intervals: Sequence[Totals]) -> Plot:
    max_calls = math.ceil(_rounded_up(max(totals.calls for totals in intervals)))
    max_ms = _rounded_up(max(totals.mean_ms or 0 for totals in intervals))
    path, is_drawing = [], False
    for index, totals in enumerate(intervals):
        if totals.mean_ms is not None:
            top = _HEIGHT * (1 - totals.mean_ms / max_ms)
            path.append(f"{'L' if is_drawing else 'M'}{index + 0.125},{top:.1f}h0.75")
        is_drawing = totals.mean_ms is not None
    pattern = "%b %d" if bounds[-1] - bounds[0] > timedelta(days=1) else "%H:%M"
    return Plot(
        total=Totals(*map(sum, zip(*intervals, strict=True))),
        bars=[_bar(start, one, max_calls) for start, one in zip(bounds, intervals, strict=False)],
        latency="".join(path),
        max_calls=max_calls,
        max_ms=max_ms,
        ticks=[f"{moment:{pattern}}" for moment in bounds[:: len(intervals) // 4]],
    )


def _bar(start: datetime, totals: Totals, max_calls: int) -> Bar:
    succeeded = totals.calls - totals.client_errors - totals.server_errors
    counts = {"bad": totals.server_errors, "warn": totals.client_errors, "calls": succeeded}
    parts, top = [], float(_HEIGHT)
    for name, count in counts.items():
        if count:
            height = max(_HEIGHT * count / max_calls, 1.5)  # One error in a million must show.
            top -= height
            parts.append((name, round(top, 1), round(height, 1)))
    return Bar(
        f"{start:%Y-%m-%d %H:%M} UTC: {counted(totals.calls, 'call')}, {totals.client_errors:,} "
        f"4xx, {totals.server_errors:,} 5xx, mean {milliseconds(totals.mean_ms)}",
        parts,
    )


def _rounded_up(value: float) -> float:
    """The top of an axis."""
    if value <= 0:
        return 1
    unit: float = 10 ** math.floor(math.log10(value))
    return math.ceil(value / unit) * unit
