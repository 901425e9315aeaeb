"""Compares the CPU that a request costs in the mounted router and in hand-written FastAPI."""

from functools import partial
from pathlib import Path

from benchmarks.load import uvicorn
from benchmarks.peers import BIN, peer
from benchmarks.projects import CASES, generate, write_project
from benchmarks.results import interleaved, print_table, ratios

_SECONDS = 2
_SIZES = (3, 100, 1000)


def main(scratch: Path, rounds: int) -> None:
    rows = []
    for case in CASES:
        root = write_project(scratch / f"router_{case.name}", {"invoice": case.spec()})
        case.write_handlers(root, ["invoice"])
        generate(root)
        with (
            uvicorn(root, peer("fastapi"), case.baseline, case) as by_hand,
            uvicorn(root, BIN, "with_router", case) as router,
        ):
            row = [f"`{case.name}`"]
            for lines in _SIZES:
                runs = {
                    "by hand": partial(by_hand.load, _SECONDS, lines),
                    "router": partial(router.load, _SECONDS, lines),
                }
                samples = interleaved(runs, rounds).values()
                row.append(ratios(*([load.cpu_us for load in loads] for loads in samples)))
            rows.append(row)
    print_table(("By hand ÷ router", *(f"{lines:,} lines" for lines in _SIZES)), rows)
