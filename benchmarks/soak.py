"""Breaks two gateways and their PostgreSQL under load, and then checks the log."""

import argparse
import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from random import Random

import psutil
import psycopg

from benchmarks.deployment import Gateway, small_spec, write_handlers
from benchmarks.peers import BIN
from benchmarks.projects import generate, write_project
from benchmarks.results import print_table
from benchmarks.serving import deploy
from skillc.effects.database.runtime.scratch_postgres import ScratchPostgres
from skillc.registry import location
from skillc.registry.releases import versions

_CLIENTS = 16
_TIMEOUT = 3
_SCHEMA = "CREATE TABLE entries (call_id TEXT NOT NULL); CREATE TABLE total (n BIGINT NOT NULL);"
_QUERIES = {
    "add": {
        "sql": "INSERT INTO entries (call_id) VALUES (:id)",
        "params": {"id": {"type": "string"}},
    },
    "bump": {"sql": "UPDATE total SET n = n + 1 WHERE n >= 0"},
}
_HANDLERS = """
async def run(request, ctx):
    if request.body == "alone":
        await ctx.db.add(id=f"alone {{ctx.call_id}}")
    else:
        async with ctx.db.transaction():
            await ctx.db.add(id=f"counted {{ctx.call_id}}")
            await ctx.db.bump()
    return {version}
"""


class Faults:
    """Each returns once what it broke is starting to work again."""

    def __init__(
        self, gateways: Sequence[Gateway], postgres: ScratchPostgres, url: str, random: Random
    ) -> None:
        self._gateways, self._postgres, self._url, self._random = gateways, postgres, url, random
        self._version = 2

    def all(self) -> list[Callable[[], None]]:
        return [
            self.kill_a_gateway,
            self.stop_a_gateway,
            self.freeze_a_gateway,
            self.kill_sandbox_processes,
            self.restart_the_database,
            self.crash_the_database,
            self.switch_versions,
        ]

    def kill_a_gateway(self) -> None:
        self._restart(signal.SIGKILL)

    def stop_a_gateway(self) -> None:
        self._restart(signal.SIGTERM)

    def freeze_a_gateway(self) -> None:
        process = self._random.choice(self._gateways).process
        process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(self._random.uniform(1, 2 * _TIMEOUT))
        finally:
            process.send_signal(signal.SIGCONT)

    def kill_sandbox_processes(self) -> None:
        gateway, random = self._random.choice(self._gateways), Random(self._random.random())
        children = psutil.Process(gateway.process.pid).children(recursive=True)
        for child in random.sample(children, min(3, len(children))):
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def restart_the_database(self) -> None:
        self._postgres.stop()
        self._postgres.start()

    def crash_the_database(self) -> None:
        """When one of its processes is killed, PostgreSQL ends all others and replays its WAL."""
        with closing(psycopg.connect(self._url)) as connection:
            os.kill(connection.info.backend_pid, signal.SIGKILL)
        for _ in range(120):
            time.sleep(0.5)
            with suppress(psycopg.OperationalError):
                return psycopg.connect(self._url).close()
        raise SystemExit("PostgreSQL did not recover")

    def switch_versions(self) -> None:
        self._version = 3 - self._version
        with location.opened(self._url) as registry:
            versions.activate(registry, "ledger", self._version, "soak")

    def _restart(self, number: signal.Signals) -> None:
        gateway = self._random.choice(self._gateways)
        gateway.process.send_signal(number)
        gateway.process.wait(60)
        gateway.start()


def main(scratch: Path, seconds: float, seed: int) -> int:
    root, random = write_project(scratch, {"ledger": ""}), Random(seed)
    with ScratchPostgres(durable=True) as postgres:
        url, data_url = postgres.create_database(), postgres.create_database()
        with psycopg.connect(data_url) as data:
            data.execute(f"{_SCHEMA} INSERT INTO total VALUES (0)")
        key = _release_two_versions(root, url)
        environment = {"SKILLC_DATABASE_URL": url, "SKILL_LEDGER__DATABASE_URL": data_url}
        with Gateway(root, environment) as one, Gateway(root, environment) as two:
            answers: dict[str, int] = {}
            faults = Faults([one, two], postgres, url, random)
            done = _break_under_load([one, two], key, faults, random, seconds, answers)
            for gateway in (one, two):
                gateway.wait_until_ready()
            stuck = sum(not _recovers(gateway, key, answers) for gateway in (one, two))
        findings = {"Gateways that did not recover": stuck} | _findings(url, data_url, answers)
        verify = [BIN / "skillc", "logs", "verify"]
        exit_code = subprocess.call(verify, env=os.environ | environment)
        findings["Failures of `logs verify`"] = int(exit_code != 0)
    print_table((f"Fault, with seed {seed}", "Times"), [(name, str(n)) for name, n in done.items()])
    statuses = sorted(Counter(answers.values()).items())
    print_table(("Status", "Answers"), [(str(status), f"{n:,}") for status, n in statuses])
    print_table(("Must be 0", "Found"), [(name, str(n)) for name, n in findings.items()])
    return int(any(findings.values()))


def _release_two_versions(root: Path, url: str) -> str:
    """Returns a key."""
    (root / "specs/ledger/schema.sql").write_text(_SCHEMA)
    for version in (1, 2):
        database = {"schema": "schema.sql", "queries": _QUERIES}
        spec = small_spec(_TIMEOUT, version=version, database=database)
        (root / "specs/ledger/openapi.yaml").write_text(spec)
        write_handlers(root, "ledger", _HANDLERS.format(version=version))
        generate(root)
        key = deploy(root, url, ["ledger"])
    return key


def _break_under_load(
    gateways: Sequence[Gateway],
    key: str,
    faults: Faults,
    random: Random,
    seconds: float,
    answers: dict[str, int],
) -> Counter[str]:
    """Applies every fault once, in a random order, until the time is over."""
    ending, done = threading.Event(), Counter[str]()

    def keep_calling(number: int) -> None:
        with closing(_connection(gateways[number % 2])) as connection:
            while not ending.is_set():
                if _call(connection, key, "alone" if number % 4 < 2 else "counted", answers) != 200:
                    time.sleep(0.05)

    with ThreadPoolExecutor(_CLIENTS) as pool:
        clients = [pool.submit(keep_calling, number) for number in range(_CLIENTS)]
        try:
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                for fault in random.sample(faults.all(), len(faults.all())):
                    time.sleep(random.uniform(0.5, 2))
                    fault()
                    done[fault.__name__.replace("_", " ")] += 1
        finally:
            ending.set()
    for client in clients:
        client.result()
    return done


def _connection(gateway: Gateway) -> HTTPConnection:
    return HTTPConnection("127.0.0.1", gateway.port, timeout=30)


def _call(connection: HTTPConnection, key: str, body: str, answers: dict[str, int]) -> int | None:
    """Notes the answer's status under its call id. None if there was no answer."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    try:
        connection.request("POST", "/skills/ledger/run", json.dumps(body).encode(), headers)
        response = connection.getresponse()
        response.read()
    except (OSError, HTTPException):
        connection.close()
        return None
    answers[response.headers["X-Call-Id"]] = response.status
    return response.status


def _recovers(gateway: Gateway, key: str, answers: dict[str, int]) -> bool:
    with closing(_connection(gateway)) as connection:
        for _ in range(30):
            if _call(connection, key, "counted", answers) == 200:
                return True
            time.sleep(0.5)
    return False


def _findings(url: str, data_url: str, answers: dict[str, int]) -> dict[str, int]:
    with psycopg.connect(url) as registry, psycopg.connect(data_url) as data:
        records = registry.execute("SELECT call_id, status, actions FROM skillc_calls").fetchall()
        entries = [text.split() for (text,) in data.execute("SELECT call_id FROM entries")]
        [(total,)] = data.execute("SELECT n FROM total")
    statuses = {call_id: status for call_id, status, _ in records}
    sent = {
        call_id: {action["name"] for action in actions or () if action["outcome"] != "not_sent"}
        for call_id, _, actions in records
    }
    writes = {"alone": {"add"}, "counted": {"add", "bump", "commit"}}
    written = Counter(call_id for _, call_id in entries)
    return {
        # A call whose record cannot be written gets 503 in place of its answer.
        "Answered calls without their record": sum(
            status != 503 and statuses.get(call_id) != status for call_id, status in answers.items()
        ),
        "Writes that the log lacks": sum(
            not writes[kind] <= sent.get(call_id, set()) for kind, call_id in entries
        ),
        "Calls with status 200 and no write": sum(
            status == 200 and call_id not in written for call_id, status in answers.items()
        ),
        "Writes made twice": written.total() - len(written),
        "Transactions made in part": abs(total - sum(kind == "counted" for kind, _ in entries)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make soak SOAK=")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        raise SystemExit(main(Path(folder), options.seconds, options.seed))
