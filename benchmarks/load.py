"""Starts servers on loopback and runs wrk against them."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from benchmarks.projects import BASELINES, HERE, INVOICE, Case

CONNECTIONS = 32


class Load(NamedTuple):
    requests: int
    rate: float
    median_ms: float
    p99_ms: float
    cpu_us: float
    """The CPU time for one request, in the server and its workers."""


class CpuClock:
    """The CPU time that a process and its descendants use from now on."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._before = self._by_process()

    def seconds(self) -> float:
        return sum(now - self._before.get(pid, 0) for pid, now in self._by_process().items())

    def _by_process(self) -> dict[int, float]:
        """By process, or an idle worker that ended would take its earlier time out of the sum."""
        seconds = {}
        for process in (self._process, *self._process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                seconds[process.pid] = sum(process.cpu_times()[:4])
        return seconds


@dataclass
class Server:
    process: psutil.Process
    url: str
    token: str
    case: Case

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def megabytes(self) -> list[float]:
        """The proportional set size, which counts shared pages once. The server's comes first."""
        sizes = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                sizes.append(process.memory_full_info().pss / 2**20)
        return sizes

    def wait_until_ready(self) -> None:
        """Waits until a gateway has started every active version."""
        while not httpx.get(httpx.URL(self.url).join("/readyz"), trust_env=False).is_success:
            time.sleep(0.2)

    def load(self, seconds: int, lines: int = 3, connections: int = CONNECTIONS) -> Load:
        wrk = shutil.which("wrk")
        if wrk is None:
            raise SystemExit("wrk is not installed: apt-get install wrk, or brew install wrk")
        body = json.dumps(self.case.request(lines), ensure_ascii=False)
        clock = CpuClock(self.process.pid)
        command = [wrk, "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", "-s"]
        command += [str(HERE / "post.lua"), self.url, self.token]
        printed = subprocess.check_output(command, input=body, encoding="utf-8")
        result = json.loads(printed.splitlines()[-1])
        if result["errors"]:
            raise SystemExit(f"{self.url} failed requests:\n{printed}")
        count = result["requests"]
        cpu = clock.seconds() / count * 1e6
        rate = count / result["microseconds"] * 1e6
        return Load(count, rate, result["p50"] / 1000, result["p99"] / 1000, cpu)


@contextmanager
def running(
    command: Sequence[str | Path],
    folder: Path,
    environment: Mapping[str, str],
    prefix: str = "",
    token: str = "none",
    case: Case = INVOICE,
) -> Iterator[Server]:
    """Yields the server once it accepts a valid invoice and refuses an invalid one."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}{prefix}{case.path}"
    with (folder / f"{port}.log").open("w") as console:
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=folder,
            env={**os.environ, **environment},
            stdout=console,
            stderr=console,
        )
    try:
        if not _comes_up(process, url, token, case):
            raise SystemExit(
                f"{command} does not serve the invoice:\n{Path(console.name).read_text()}"
            )
        yield Server(psutil.Process(process.pid), url, token, case)
    finally:
        process.terminate()
        process.wait()


def uvicorn(
    root: Path, programs: Path, module: str, case: Case = INVOICE, **environment: str
) -> AbstractContextManager[Server]:
    """With the gateway's own settings, so that neither side pays for extras."""
    command = [programs / "uvicorn", f"{module}:app", "--app-dir", BASELINES, "--no-access-log"]
    command += ["--no-proxy-headers", "--no-server-header"]
    return running(command, root, environment | {"PYTHONPATH": f"{root}:{root}/src"}, case=case)


def _comes_up(process: "subprocess.Popen[bytes]", url: str, token: str, case: Case) -> bool:
    invoice = case.request(3)
    headers = {"Idempotency-Key": "benchmark", "Authorization": f"Bearer {token}"}
    deadline = time.monotonic() + 300
    with httpx.Client(headers=headers, trust_env=False, timeout=30) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                answer = client.post(url, json=invoice)
                if answer.status_code != 503:
                    refusal = client.post(url, json=invoice | {"lines": []})
                    return answer.status_code == 201 and refusal.status_code in (400, 422)
            time.sleep(0.2)
    return False
