"""Measures the simulation of `skillc fuzz`: its time, and the planted bugs that it finds."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

import yaml

from benchmarks.peers import BIN
from benchmarks.results import interleaved, print_table, ratios, spread
from tests.support.planted import SKILLS, bugs_of, write_skill

_COPIES = (1, 2, 4)


def _project(root: Path, skill: str, *bugs: str) -> Path:
    shutil.rmtree(root, ignore_errors=True)
    write_skill(root, skill, *bugs)
    (root / "pyproject.toml").write_text("[tool.skillc]\nstrict = false\n")
    return root


def _fuzz(root: Path, seed: int) -> dict:
    subprocess.run([BIN / "skillc", "generate"], cwd=root, capture_output=True, check=True)
    command = [BIN / "skillc", "fuzz", "--seed", str(seed), "--format", "json"]
    done = subprocess.run(command, cwd=root, capture_output=True, check=False)
    (report,) = json.loads(done.stdout)["skills"]
    if report["error"]:
        raise SystemExit(report["error"])
    return report


def _failed_checks(report: dict) -> set[str]:
    return {failure["check"] for one in report["operations"] for failure in one["failures"]}


def _with_copies(root: Path, copies: int) -> Path:
    """Serves the same operations under several prefixes. They share the tables."""
    spec, handlers = root / "specs/boards/openapi.yaml", root / "src/skills/boards/handlers.py"
    document = yaml.safe_load(spec.read_bytes())
    paths, aliases = json.dumps(document["paths"]), []
    for number in range(1, copies):
        renamed = paths.replace('"operationId": "', f'"operationId": "copy{number}_')
        document["paths"] |= {f"/v{number}{path}": one for path, one in json.loads(renamed).items()}
        lines = handlers.read_text().splitlines()
        names = (
            line.split()[2].partition("(")[0] for line in lines if line.startswith("async def")
        )
        aliases += (f"copy{number}_{name} = {name}\n" for name in names)
    spec.write_text(json.dumps(document))
    handlers.write_text(handlers.read_text() + "".join(aliases))
    return root


def main(scratch: Path, rounds: int) -> None:
    def seconds(root: Path) -> float:
        return _fuzz(root, 1)["simulation_seconds"]

    roots = {n: _with_copies(_project(scratch / f"boards{n}", "boards"), n) for n in _COPIES}
    runs = {f"boards, {7 * n} operations": partial(seconds, root) for n, root in roots.items()}
    runs["rentals, 7 operations"] = partial(seconds, _project(scratch / "rentals", "rentals"))
    taken = interleaved(runs, rounds)
    first = next(iter(taken.values()))
    rows = [[name, spread(times, 1), ratios(times, first)] for name, times in taken.items()]
    print_table(["Simulating", "Seconds", "Ratio"], rows)


def find_planted(scratch: Path, rounds: int) -> None:
    """Each round is another seed."""
    rows, seeds = [], range(1, rounds + 1)
    for skill in SKILLS:
        root = _project(scratch / "planted", skill)
        alarms = sum(bool(_failed_checks(_fuzz(root, seed))) for seed in seeds)
        found, missed = 0, []
        for name, bug in bugs_of(skill).items():
            root = _project(scratch / "planted", skill, name)
            hits = sum(bug["check"] in _failed_checks(_fuzz(root, seed)) for seed in seeds)
            found += hits
            missed += [f"{name} ({rounds - hits})"] * (hits < rounds)
        runs = len(bugs_of(skill)) * rounds
        rows.append([skill, f"{found} of {runs}", f"{alarms} of {rounds}", ", ".join(missed)])
    print_table(["Skill", "Bugs found", "False alarms", "Missed"], rows)
