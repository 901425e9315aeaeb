"""Calls, errors and latency over a period, as the coordinates of an SVG plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from skillc.console.rendering import milliseconds
from skillc.diagnostics import counted
from skillc.registry.calls import Totals

PERIODS = {
    "1h": ("Last hour", timedelta(minutes=1), 60),
    "24h": ("Last 24 hours", timedelta(minutes=30), 48),
    "7d": ("Last 7 days", timedelta(hours=3), 56),
}
"""Each period's title, and the length and number of its intervals."""

_HEIGHT = 100


def interval_bounds(period: str, now: datetime) -> list[datetime]:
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


def plot(bounds: Sequence[datetime], intervals: Sequence[Totals]) -> Plot:
    max_calls = math.ceil(_rounded_up(max(totals.calls for totals in intervals)))
    max_ms = _rounded_up(max(totals.mean_ms or 0 for totals in intervals))
    path, is_drawing = [], False
    for index, totals in enumerate(intervals):
        if totals.mean_ms is not None:
            point = f"{index + 0.5},{_HEIGHT * (1 - totals.mean_ms / max_ms):.1f}"
            path.append(f"L{point}" if is_drawing else f"M{point}h0")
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
