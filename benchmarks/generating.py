"""Measures the wall time of code generation, for the whole process."""

import itertools
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.peers import BIN, peer
from benchmarks.projects import INVOICE, large_spec, write_project
from benchmarks.results import interleaved, print_table, ratios, spread

_SPEC = "specs/one/openapi.yaml"
_PEER_OPTIONS = f"""
    --input {_SPEC} --input-file-type openapi --openapi-scopes schemas api
    --output out/models.py --output-model-type pydantic_v2.BaseModel --target-python-version 3.11
    --generate-server fastapi --server-output out/server
    --server-package server --server-model-package models
"""
# A child's peak memory starts at its parent's, so a small process starts each command.
_STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float = 0
    """The peak memory of the command's largest process."""


def timed(root: Path, command: Sequence[str | Path], fresh: bool = True) -> Callable[[], Timing]:
    def run() -> Timing:
        for output in ("out", "generated", "src", ".skillc") if fresh else ():
            shutil.rmtree(root / output, ignore_errors=True)
        measured = [sys.executable, "-S", "-c", _STOPWATCH, *command]
        done = subprocess.run(measured, cwd=root, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
        seconds, kilobytes = map(float, done.stdout.split())
        return Timing(seconds, kilobytes / 1024)

    return run


@contextmanager
def watching(root: Path) -> Iterator[Callable[[], Timing]]:
    """Times from saving the spec until the watcher has written the files and says so."""
    command = [BIN / "skillc", "generate", "--watch"]
    limits = itertools.count(121)
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as watcher:

        def until(wanted: str) -> None:
            if not any(wanted in line for line in watcher.stdout or ()):
                raise SystemExit("the watcher stopped")

        def save() -> Timing:
            limit = next(limits)
            text = INVOICE.spec().replace("maxLength: 120", f"maxLength: {limit}")
            started = time.perf_counter()
            (root / _SPEC).write_text(text, encoding="utf-8")
            until("wrote generated/one/models.py")
            seconds = time.perf_counter() - started
            if f"max_length={limit}" not in (root / "generated/one/models.py").read_text():
                raise SystemExit("the watcher wrote an old spec's files")
            return Timing(seconds)

        try:
            until("wrote generated/registry.sql")
            yield save
        finally:
            for process in (*psutil.Process(watcher.pid).children(), watcher):
                process.terminate()


def main(scratch: Path, rounds: int) -> None:
    ours = [BIN / "skillc", "generate"]
    theirs = [peer("datamodel-code-generator") / "datamodel-codegen", *_PEER_OPTIONS.split()]
    older = [
        peer("fastapi-code-generator") / "fastapi-codegen",
        "--input",
        _SPEC,
        "--output",
        "out",
    ]
    small = write_project(scratch / "small", {"one": INVOICE.spec()})
    large = write_project(scratch / "large", {"one": large_spec(200)})
    huge = write_project(scratch / "huge", {"one": large_spec(2000)})
    many = write_project(scratch / "many", {f"skill{n}": INVOICE.spec() for n in range(100)})
    with watching(write_project(scratch / "watched", {"one": INVOICE.spec()})) as save:
        runs = {
            "Invoice spec: skillc": timed(small, ours),
            "Invoice spec: datamodel-codegen": timed(small, theirs),
            "Invoice spec: fastapi-codegen": timed(small, older),
            "200 operations: skillc": timed(large, ours),
            "200 operations: datamodel-codegen": timed(large, theirs),
            "200 operations: fastapi-codegen": timed(large, older),
            "2,000 operations: skillc": timed(huge, ours),
            "100 skills, nothing changed": timed(many, ours, fresh=False),
            "`generate --watch`, one save": save,
            "`skillc --help`": timed(small, [BIN / "skillc", "--help"]),
        }
        samples = interleaved(runs, rounds)
    seconds = {name: [sample.seconds for sample in taken] for name, taken in samples.items()}
    peak = {name: max(sample.megabytes for sample in taken) for name, taken in samples.items()}
    rows = [
        (name, spread(seconds[name]), f"{peak[name]:.0f}" if peak[name] else "") for name in runs
    ]
    print_table(("Work", "Seconds", "Peak MB"), rows)
    peers = ("datamodel-codegen", "fastapi-codegen")
    compared = [
        (size, *(ratios(seconds[f"{size}: {one}"], seconds[f"{size}: skillc"]) for one in peers))
        for size in ("Invoice spec", "200 operations")
    ]
    print_table(("Spec", *(f"{one} ÷ skillc" for one in peers)), compared)
