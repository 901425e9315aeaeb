"""Interleaved samples, and their ratios against targets."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import TypeVar

Sample = TypeVar("Sample")


def interleaved(runs: Mapping[str, Callable[[], Sample]], rounds: int) -> dict[str, list[Sample]]:
    """Runs everything once per round, so that noise affects all alike. The first is a warm-up."""
    samples: dict[str, list[Sample]] = {name: [] for name in runs}
    for _ in range(rounds + 1):
        for name, run in runs.items():
            samples[name].append(run())
    return {name: taken[1:] for name, taken in samples.items()}


def spread(values: Sequence[float], digits: int = 2) -> str:
    return f"{median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def print_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (titles, ["---"] * len(titles), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def target(name: str, value: float, *, at_most: float = 0, at_least: float = 0) -> list[str]:
    is_met = value <= at_most if at_most else value >= at_least
    wanted = f"at most {at_most:g}" if at_most else f"at least {at_least:g}"
    return [name, f"{value:,.2f}", wanted, "met" if is_met else "MISSED"]


def print_targets(rows: Sequence[Sequence[str]]) -> None:
    print_table(("Figure", "Measured", "Target", ""), rows)
