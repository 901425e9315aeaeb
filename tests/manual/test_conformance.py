"""`make conformance`, on a small suite with two wrong labels."""

import json
import subprocess
import sys

from support.projects import REPOSITORY


def group(schema, *examples):
    tests = [{"description": repr(data), "data": data, "valid": valid} for data, valid in examples]
    return {"description": "a group", "schema": schema, "tests": tests}


def test_it_counts_the_cases_and_names_those_that_fail(tmp_path):
    nested = {"type": ["array", "null"], "items": {"$ref": "#"}}
    files = {
        "ref": [
            group(nested, ([[None]], True), ([[1]], False)),
            group({"$id": "urn:a"}, (1, False)),
        ],
        "minimum": [group({"minimum": 2}, (2.0, True), (1, True), (3, False))],
        "format": [group({"format": "date"}, ("never", True))],
    }
    folder = tmp_path / "tests/draft2020-12"
    folder.mkdir(parents=True)
    for name, groups in files.items():
        (folder / f"{name}.json").write_text(json.dumps(groups))
    command = [sys.executable, "-m", "benchmarks.conformance", tmp_path]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert [line for line in done.stdout.splitlines() if not line.startswith(" ")] == [
        "FAILED minimum_0 (a group): 1",
        "FAILED minimum_0 (a group): 3",
        "3 of 5 passed",
    ]
    assert done.returncode == 1
