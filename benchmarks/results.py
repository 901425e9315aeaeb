"""Interleaved samples, and their ratios."""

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


def ratios(above: Sequence[float], below: Sequence[float]) -> str:
    """Each round's own ratio, since the machine's speed drifts between rounds."""
    return spread([one / other for one, other in zip(above, below, strict=True)])


def print_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (titles, ["---"] * len(titles), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)
