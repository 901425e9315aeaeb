"""Measures requests per second on the invoice POST."""

import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.load import Server, running
from benchmarks.peers import BIN, peer
from benchmarks.projects import invoice_spec, write_invoice_handlers, write_project
from benchmarks.results import interleaved, print_table, print_targets, spread, target
from skillc.effects.scratch_postgres import ScratchPostgres
from skillc.project import Project
from skillc.registry import keys, location, versions
from skillc.release.bundling import build_bundle
from skillc.spec.load import load_spec

_BASELINES = Path(__file__).parent / "baselines"
_SECONDS = 5
_CALLS_TO_WARM = 20_000
_CALLS_FOR_MEMORY = 100_000
_IDLE_SKILLS = 99


def main(scratch: Path, rounds: int) -> None:
    idle = [f"idle{n}" for n in range(_IDLE_SKILLS)]
    root = write_project(
        scratch / "served", dict.fromkeys(["invoice", "waiting", *idle], invoice_spec())
    )
    write_invoice_handlers(root, ["invoice", *idle])
    write_invoice_handlers(root, ["waiting"], wait=0.05)
    subprocess.run([BIN / "skillc", "generate"], cwd=root, check=True, stdout=subprocess.DEVNULL)
    with ScratchPostgres(durable=True) as postgres, ExitStack() as stack:
        plain = partial(_uvicorn, root, peer("fastapi"), "plain_fastapi")
        setups = {
            "Hand-written FastAPI": plain(),
            "Connexion": _uvicorn(root, peer("connexion"), "with_connexion"),
            "Generated router": _uvicorn(root, BIN, "with_router", PYTHONPATH=f"{root}:{root}/src"),
            "Hand-written FastAPI, one INSERT a request": plain(LOG_URL=postgres.create_database()),
            "Gateway": _gateway(root, postgres, ["invoice"]),
            "Gateway, 100 active skills": _gateway(root, postgres, ["invoice", *idle]),
            "Gateway, handler waits 50 ms": _gateway(root, postgres, ["waiting"]),
        }
        servers = {name: stack.enter_context(setup) for name, setup in setups.items()}
        samples = interleaved(
            {k: partial(server.load, _SECONDS) for k, server in servers.items()}, rounds
        )
        rows = [
            (
                name,
                *(
                    spread([getattr(sample, field) for sample in taken], 0)
                    for field in ("rate", "p99_ms", "cpu_us")
                ),
            )
            for name, taken in samples.items()
        ]
        print_table(("Set-up", "Requests a second", "p99, ms", "CPU a request, µs"), rows)
        memory = _memory_over_calls(servers["Gateway"])
        print_table(("After calls", "Gateway, MB", "Each sandbox process, MB"), memory)
        idle_megabytes = _idle_megabytes(root, postgres, idle)
    print(f"An idle skill takes {idle_megabytes:.1f} MB just after its start.\n")
    rates = (median(sample.rate for sample in taken) for taken in samples.values())
    fastapi, connexion, router, inserting, gateway, crowded, waiting = rates
    print_targets(
        [
            target("Router ÷ hand-written FastAPI", router / fastapi, at_least=1.2),
            target("Router ÷ Connexion", router / connexion, at_least=3),
            target("Gateway ÷ FastAPI with one INSERT", gateway / inserting, at_least=2),
            target("Gateway ÷ FastAPI with no log", gateway / fastapi, at_least=0.4),
            target("Waiting handler, requests a second", waiting, at_least=450),
            target("100 skills ÷ one", crowded / gateway, at_least=0.9),
        ]
    )


def _uvicorn(
    root: Path, programs: Path, module: str, **environment: str
) -> AbstractContextManager[Server]:
    command = [programs / "uvicorn", f"{module}:app", "--app-dir", _BASELINES, "--no-access-log"]
    return running(command, root, environment)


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


def _gateway(
    root: Path, postgres: ScratchPostgres, ids: Sequence[str]
) -> AbstractContextManager[Server]:
    """Serves the first skill's POST."""
    url = postgres.create_database()
    command, key = [BIN / "skillc", "gateway"], deploy(root, url, ids)
    return running(command, root, {"SKILLC_DATABASE_URL": url}, f"/skills/{ids[0]}", key)


def _memory_over_calls(gateway: Server) -> list[tuple[str, str, str]]:
    """Reports memory per process, since the number of workers depends on the load."""
    rows, calls = [], 0
    for goal in (_CALLS_TO_WARM, _CALLS_TO_WARM + _CALLS_FOR_MEMORY):
        while calls < goal:
            calls += gateway.load(_SECONDS).requests
        own, *others = gateway.megabytes()
        rows.append((f"{calls:,}", f"{own:.1f}", f"{median(others):.1f}, times {len(others)}"))
    return rows


def _idle_megabytes(root: Path, postgres: ScratchPostgres, idle: Sequence[str]) -> float:
    """Measures without load, so that no workers are counted."""
    totals = []
    for ids in (idle[:1], idle):
        with _gateway(root, postgres, ids) as gateway:
            gateway.wait_until_ready()
            totals.append(sum(gateway.megabytes()))
    return (totals[1] - totals[0]) / (len(idle) - 1)
