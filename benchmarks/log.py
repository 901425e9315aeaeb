"""Migrates and verifies a large log: python -m benchmarks.log [RECORDS]

On each database, it kills the first migration midway and checks that nothing changed.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress

from skillc.core.formats.registry import migration_sql
from skillc.effects.database.runtime.scratch_postgres import ScratchPostgres
from skillc.registry.location import opened
from skillc.registry.log.appender import Appender
from skillc.runtime import db
from skillc.runtime.audit.records import CallRecord
from skillc.runtime.pipeline.calls import new_call_id

_INPUT = '{"body":{"customer":{"name":"<string:12>","email":"<string:17>"},"currency":"EUR"}}'
_ACTIONS = '[{"kind":"query","name":"add","writes":true,"outcome":"ok","duration_ms":0.4}]'
_FILL = """
INSERT INTO skillc_calls
    (call_id, time, user_id, skill_id, version, operation, status, duration_ms, read_only,
    input, output, actions)
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
SELECT {call_id}, '2026-01-02T03:04:05.060Z', 'agent', 'notes', 1, 'add', 200, i / 1000.0, false,
    '{input}', '{input}', '{actions}' FROM n
"""
_CALL_ID = {"postgres": "gen_random_uuid()", "sqlite": "lower(hex(randomblob(18)))"}
_TOTALS = "SELECT count(*), sum(round(duration_ms * 1000)), max(call_id) FROM skillc_calls"
_KILL_AFTER_SECONDS = 5


def run(url: str, *arguments: str, timeout: float | None = None) -> str:
    """Runs skillc, and describes its time and peak memory."""
    started, command = time.monotonic(), [sys.executable, "-m", "skillc", *arguments]
    environment = os.environ | {"SKILLC_DATABASE_URL": url}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        if timeout:
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
            process.kill()
            return "killed" if process.wait() else "finished before it could be killed"
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"skillc {' '.join(arguments)} failed")
    seconds, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    return f"{seconds:.0f} s, {cpu:.0f} s of skillc's CPU, {usage.ru_maxrss // 1024} MB"


def measure(url: str, count: int) -> None:
    with closing(db.connect(url, create=True, timeout=600)) as plain:
        name = plain.dialect
        plain.script(migration_sql(1, name))
        values = {"count": count, "call_id": _CALL_ID[name], "input": _INPUT, "actions": _ACTIONS}
        plain.execute(_FILL.format(**values))
        before = plain.execute(_TOTALS)
        outcome = run(url, "status", timeout=_KILL_AFTER_SECONDS)
        formats = [row["format"] for row in plain.execute("SELECT format FROM skillc_format")]
        print(f"{name}: {outcome}; formats {formats}; whole: {plain.execute(_TOTALS) == before}")
        print(f"{name}: migrate {run(url, 'status')}; whole: {plain.execute(_TOTALS) == before}")
    print(f"{name}: verify {run(url, 'logs', 'verify')}")


def measure_lone_calls(url: str, count: int) -> None:
    """The slowest log to verify: each record has a commit of its own."""
    appender = Appender(None)
    with opened(url) as registry:
        registry.rows("PRAGMA synchronous = OFF")
        for _ in range(count):
            record = CallRecord(new_call_id(), time.time(), "agent", "notes", 1, status=200)
            record.input = record.output = {"body": {"name": "<string:12>", "currency": "EUR"}}
            appender.append(registry, {record.call_id: (record, True)})
    print(f"sqlite, a commit for each record: verify {run(url, 'logs', 'verify')}")


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    print(f"{count:,} records")
    with tempfile.TemporaryDirectory() as folder:
        measure(f"sqlite:///{folder}/registry.db", count)
    with ScratchPostgres() as cluster:
        measure(cluster.url(), count)
    with tempfile.TemporaryDirectory() as folder:
        measure_lone_calls(f"sqlite:///{folder}/registry.db", count)


if __name__ == "__main__":
    main()
