"""Compares the CPU that the invoice POST costs on the gateway, under `serve`, and by hand."""

import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median

import yaml

from benchmarks.load import Load, Server, running, uvicorn
from benchmarks.peers import BIN, peer
from benchmarks.projects import INVOICE, generate, write_project
from benchmarks.results import interleaved, print_table, ratios
from skillc.checks.release.bundling import build_bundle
from skillc.compiler.spec.load import load_spec
from skillc.core.project import Project
from skillc.effects.database.runtime.scratch_postgres import ScratchPostgres
from skillc.registry import keys, location
from skillc.registry.releases import versions

_SECONDS = 3
_CALLS_TO_WARM = 20_000
_CALLS_FOR_MEMORY = 100_000
_IDLE_SKILLS = [f"idle{n}" for n in range(99)]

_LEDGER_SCHEMA = """
CREATE TABLE rates (country TEXT PRIMARY KEY, percent INTEGER NOT NULL);
CREATE TABLE invoices (id TEXT PRIMARY KEY, currency TEXT NOT NULL);
"""
_LEDGER = """
schema: schema.sql
queries:
  find_rate:
    sql: SELECT percent FROM rates WHERE country = :country
    params: {country: {type: string}}
    rows: one
    columns: {percent: {type: integer}}
  add_invoice:
    sql: INSERT INTO invoices (id, currency) VALUES (:id, :currency)
    params: {id: {type: string}, currency: {type: string}}
"""
_READ_AND_WRITE = """await ctx.db.find_rate(country=new.customer.address.country)
    await ctx.db.add_invoice(id=str(uuid4()), currency=new.currency)"""

# Each is a title, the hand-written server, skillc's, and the number of invoice lines.
COMPARISONS = (
    ("Gateway on SQLite, against no log", "plain", "sqlite", 3),
    ("The same with 100 lines", "plain", "sqlite", 100),
    ("Gateway on PostgreSQL, against one INSERT", "inserting", "postgres", 3),
    ("The same with 100 active skills", "inserting", "crowded", 3),
    ("`serve`, against no log", "plain", "serve", 3),
)


def main(scratch: Path, rounds: int) -> None:
    root = served_project(scratch / "served", _IDLE_SKILLS)
    with ScratchPostgres(durable=True) as postgres, ExitStack() as stack:
        servers = {
            name: stack.enter_context(setup)
            for name, setup in setups(root, postgres, _IDLE_SKILLS).items()
        }
        rows = [
            (title, *compare(servers[by_hand], servers[ours], lines, rounds))
            for title, by_hand, ours, lines in COMPARISONS
        ]
        print_table(("CPU a request", "By hand, µs", "skillc, µs", "By hand ÷ skillc"), rows)
        memory = _memory_over_calls(servers["postgres"])
        print_table(("After calls", "Gateway, MB", "Each sandbox process, MB"), memory)


def with_effects(scratch: Path, rounds: int) -> None:
    """A call with one read and one write on SQLite, under load and alone. By hand it has no log."""
    root = served_project(scratch / "effects", [])
    ledger = str(root / "by_hand.db")
    with (
        uvicorn(root, peer("fastapi"), INVOICE.baseline, LEDGER=ledger) as by_hand,
        _gateway(root, f"sqlite:///{root}/ledger.db", ["ledger"]) as ours,
    ):
        alone = _compare_alone(by_hand, ours, rounds)
        rows = [
            ("CPU a request under load, µs", *compare(by_hand, ours, 3, rounds)),
            ("Median latency of one call at a time, µs", *alone),
        ]
    print_table(("One read and one write", "By hand", "skillc", "By hand ÷ skillc"), rows)


def served_project(root: Path, idle: Sequence[str]) -> Path:
    ledger = yaml.safe_load(INVOICE.spec()) | {"x-skill": {"database": yaml.safe_load(_LEDGER)}}
    specs = dict.fromkeys(["invoice", *idle], INVOICE.spec())
    write_project(root, specs | {"ledger": yaml.safe_dump(ledger)})
    (root / "specs/ledger/schema.sql").write_text(_LEDGER_SCHEMA)
    INVOICE.write_handlers(root, specs)
    INVOICE.write_handlers(root, ["ledger"], _READ_AND_WRITE)
    generate(root)
    with closing(sqlite3.connect(root / "by_hand.db")) as database:
        database.executescript(f"PRAGMA journal_mode = WAL; {_LEDGER_SCHEMA}")
    return root


def setups(
    root: Path, postgres: ScratchPostgres, idle: Sequence[str]
) -> dict[str, AbstractContextManager[Server]]:
    by_hand = partial(uvicorn, root, peer("fastapi"), INVOICE.baseline)
    return {
        "plain": by_hand(),
        "inserting": by_hand(LOG_URL=postgres.create_database()),
        "sqlite": _gateway(root, f"sqlite:///{root}/invoice.db", ["invoice"]),
        "postgres": _gateway(root, postgres.create_database(), ["invoice"]),
        "crowded": _gateway(root, postgres.create_database(), ["invoice", *idle]),
        "serve": running([BIN / "skillc", "serve", "invoice"], root, {}, "/skills/invoice"),
    }


def compare(by_hand: Server, ours: Server, lines: int, rounds: int) -> tuple[str, str, str]:
    runs = {"by hand": by_hand, "skillc": ours}
    samples: dict[str, list[Load]] = interleaved(
        {name: partial(server.load, _SECONDS, lines) for name, server in runs.items()}, rounds
    )
    theirs, own = ([load.cpu_us for load in loads] for loads in samples.values())
    return f"{median(theirs):,.0f}", f"{median(own):,.0f}", ratios(theirs, own)


def _compare_alone(by_hand: Server, ours: Server, rounds: int) -> tuple[str, str, str]:
    runs = {"by hand": by_hand, "skillc": ours}
    samples = interleaved(
        {name: partial(server.load, 1, connections=1) for name, server in runs.items()}, rounds
    )
    theirs, own = ([load.median_ms * 1000 for load in loads] for loads in samples.values())
    return f"{median(theirs):,.0f}", f"{median(own):,.0f}", ratios(theirs, own)


def deploy(root: Path, url: str, ids: Sequence[str]) -> str:
    """Returns a key for the first skill. Releasing skips the scanners, which are not measured."""
    project = Project.find(root)
    with location.opened(url) as registry:
        for skill_id in ids:
            bundle = build_bundle(project, load_spec(project, skill_id, validate=False))
            versions.store(registry, bundle, "benchmark")
            versions.approve(registry, bundle, "benchmark")
            versions.activate(registry, skill_id, bundle.version, "benchmark")
        return keys.create(registry, "benchmark", ids[:1])


def _gateway(root: Path, url: str, ids: Sequence[str]) -> AbstractContextManager[Server]:
    """Serves the first skill's POST."""
    command, key = [BIN / "skillc", "gateway"], deploy(root, url, ids)
    environment = {"SKILLC_DATABASE_URL": url, "SKILLC_SUBJECT_KEY": "made up for benchmarks"}
    return running(command, root, environment, f"/skills/{ids[0]}", key)


def _memory_over_calls(gateway: Server) -> list[tuple[str, str, str]]:
    """Reports memory per process, since the number of workers depends on the load."""
    rows, calls = [], 0
    for goal in (_CALLS_TO_WARM, _CALLS_TO_WARM + _CALLS_FOR_MEMORY):
        while calls < goal:
            calls += gateway.load(_SECONDS).requests
        own, *others = gateway.megabytes()
        rows.append((f"{calls:,}", f"{own:.1f}", f"{median(others):.1f}, times {len(others)}"))
    return rows
