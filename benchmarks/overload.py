"""Useful work at one, three and ten times capacity, and a quiet skill beside a flooded one."""

import asyncio
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import uvloop

from benchmarks.deployment import Gateway, small_spec, write_handlers
from benchmarks.load import CpuClock
from benchmarks.projects import generate, write_project
from benchmarks.results import interleaved, print_table, ratios, spread
from benchmarks.serving import deploy
from skillc.registry import keys, location

_SECONDS = 5
_MULTIPLES = (1, 3, 10)
_SATURATING_CONNECTIONS = 50
_MAX_CONNECTIONS = 3000
_QUIET_CALLS_PER_SECOND = 100
_SETTLE_SECONDS = 2.5

_COUNT = {
    "sql": "SELECT count(*) AS n FROM c",
    "rows": "one",
    "columns": {"n": {"type": "integer"}},
}
_SPECS = {
    "reading": small_spec(3, database={"schema": "schema.sql", "queries": {"count": _COUNT}}),
    "computing": small_spec(3),
    "quiet": small_spec(3),
}
_ANSWERS = {
    "reading": "(await ctx.db.count()).n",
    "computing": "sum(n * n for n in range(400_000))",
    "quiet": "1",
}


class Work(NamedTuple):
    useful: float
    """Answers with status 200, each second."""
    refused: float
    cpu: float = 0
    """The cores that the gateway and its workers used."""


class Caller:
    """One user of one skill."""

    def __init__(self, gateway: Gateway, url: str, skill_id: str) -> None:
        self._gateway, self._path = gateway, f"/skills/{skill_id}/run"
        with location.opened(url) as registry:
            self._key = keys.create(registry, f"user of {skill_id}", [skill_id])

    def with_connections(self, connections: int) -> Work:
        """Each connection sends its next call as soon as it has an answer, even a refusal."""
        if not (wrk := shutil.which("wrk")):
            raise SystemExit("wrk is not installed: apt-get install wrk, or brew install wrk")
        command = [wrk, "-t1", f"-c{connections}", f"-d{_SECONDS}s", "--timeout=10s", "-s"]
        command += [str(Path(__file__).with_name("post.lua")), self._gateway.url + self._path]
        printed = subprocess.check_output([*command, self._key], input="1", text=True)
        found = re.search(r"Non-2xx or 3xx responses: (\d+)", printed)
        refused = int(found[1]) if found else 0
        answered = int(re.findall(r"(\d+) requests in", printed)[0])
        return Work((answered - refused) / _SECONDS, refused / _SECONDS)

    def at_rate(self, rate: float) -> Work:
        """Calls arrive on a schedule, whether or not the earlier ones have been answered."""
        statuses = [status for status, _ in uvloop.run(self._send(rate, wait=False))]
        useful = statuses.count(200)
        return Work(useful / _SECONDS, (len(statuses) - useful) / _SECONDS)

    def p99_ms(self) -> float:
        answers = uvloop.run(self._send(_QUIET_CALLS_PER_SECOND, wait=True))
        if failed := sum(status != 200 for status, _ in answers):
            raise SystemExit(f"{failed} of the quiet skill's {len(answers)} calls failed")
        return 1000 * quantiles([seconds for _, seconds in answers], n=100)[-1]

    async def _send(self, rate: float, *, wait: bool) -> list[tuple[int, float]]:
        """Each answer's status and latency. Without `wait`, only those that came in time."""
        request = (
            f"POST {self._path} HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer {self._key}\r\n"
            "Content-Type: application/json\r\nContent-Length: 1\r\n\r\n1"
        ).encode()
        answers: list[tuple[int, float]] = []
        idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        writers, running = [], set[asyncio.Task[None]]()

        async def call(due: float) -> None:
            if not idle:
                idle.append(await asyncio.open_connection("127.0.0.1", self._gateway.port))
                writers.append(idle[-1][1])
            reader, writer = idle.pop()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            answers.append((int(head[9:12]), time.monotonic() - due))
            idle.append((reader, writer))

        began = time.monotonic()
        for number in range(int(rate * _SECONDS)):
            if (early := (due := began + number / rate) - time.monotonic()) > 0:
                await asyncio.sleep(early)
            if len(running) < _MAX_CONNECTIONS:
                running.add(task := asyncio.create_task(call(min(due, time.monotonic()))))
                task.add_done_callback(running.discard)
        if wait:
            await asyncio.gather(*running)
        for task in running:
            task.cancel()
        for writer in writers:
            writer.close()
        return answers


def main(scratch: Path, rounds: int) -> None:
    root = write_project(scratch / "overload", _SPECS)
    (root / "specs/reading/schema.sql").write_text("CREATE TABLE c (n BIGINT);")
    for skill_id, answer in _ANSWERS.items():
        write_handlers(root, skill_id, f"async def run(request, ctx):\n    return {answer}\n")
    generate(root)
    deploy(root, url := f"sqlite:///{root}/registry.db", list(_SPECS))
    with Gateway(root, {"SKILLC_DATABASE_URL": url}) as gateway:
        reading, computing, quiet = (Caller(gateway, url, skill_id) for skill_id in _SPECS)
        runs = {
            f"{times}: {times * _SATURATING_CONNECTIONS} connections": partial(
                reading.with_connections, times * _SATURATING_CONNECTIONS
            )
            for times in _MULTIPLES
        }
        _compare("One SQLite read, times capacity", gateway, runs, rounds)
        capacity = computing.with_connections(8).useful
        runs = {
            f"{times}: {times * capacity:,.0f} calls a second": partial(
                computing.at_rate, times * capacity
            )
            for times in _MULTIPLES
        }
        _compare("A handler that computes, times capacity", gateway, runs, rounds)
        latencies = {
            "Alone": quiet.p99_ms,
            "Beside 500 connections": partial(_beside, quiet, reading),
        }
        rows = [(name, spread(taken, 1)) for name, taken in interleaved(latencies, rounds).items()]
        print_table(("A quiet skill", "p99, ms"), rows)


def _compare(
    title: str, gateway: Gateway, runs: Mapping[str, Callable[[], Work]], rounds: int
) -> None:
    def measured(run: Callable[[], Work]) -> Work:
        clock = CpuClock(gateway.process.pid)
        work = run()
        used = clock.seconds()
        time.sleep(_SETTLE_SECONDS)
        return work._replace(cpu=used / _SECONDS)

    samples = interleaved({name: partial(measured, run) for name, run in runs.items()}, rounds)
    best = [max(work.useful for work in works) for works in zip(*samples.values(), strict=True)]

    def cells(works: Sequence[Work]) -> tuple[str, ...]:
        useful = [work.useful for work in works]
        refused = median(work.refused for work in works)
        per_cpu = median(work.useful / work.cpu for work in works)
        return f"{median(useful):,.0f}", f"{refused:,.0f}", f"{per_cpu:,.0f}", ratios(useful, best)

    titles = (title, "200s a second", "Refusals a second", "200s a CPU-second", "Of the best")
    print_table(titles, [(name, *cells(works)) for name, works in samples.items()])


def _beside(quiet: Caller, flooding: Caller) -> float:
    with ThreadPoolExecutor(1) as pool:
        flood = pool.submit(flooding.with_connections, _MULTIPLES[-1] * _SATURATING_CONNECTIONS)
        p99 = quiet.p99_ms()
        flood.result()
    time.sleep(_SETTLE_SECONDS)
    return p99
