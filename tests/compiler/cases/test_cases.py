"""Runs `skillc generate` on each folder here, and compares the result with its `expected/`.

A case's folder is a skill's spec folder, in a project that is not strict. In `expected/`,
`output.txt` holds the exit code and the diagnostics. Every other file there is compared with the
generated file of the same name, so a case checks only the files that it is about.

To add a case, write its `openapi.yaml` and create an empty file in `expected/` for each generated
file to compare. This command then rewrites all expectations; review them with `git diff`:

    UPDATE_CASES=1 pytest tests/compiler/cases
"""

import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


CASES = sorted(path for path in Path(__file__).parent.glob("[a-z]*") if path.is_dir())
OUTPUT = "output.txt"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(workspace, case):
    expected = case / "expected"
    shutil.copytree(case, workspace.root / "specs" / case.name)
    done = workspace.run("generate", expect=None)
    printed = [line for line in done.output.splitlines() if not line.startswith("wrote ")]
    actual = {OUTPUT: "\n".join([f"exit code {done.returncode}", *printed, ""])}
    generated = workspace.root / "generated" / case.name
    for path in expected.glob("[!._]*"):
        if (generated / path.name).is_file():
            actual[path.name] = (generated / path.name).read_text(encoding="utf-8")

    if os.environ.get("UPDATE_CASES"):
        expected.mkdir(exist_ok=True)
        for name, text in actual.items():
            (expected / name).write_text(text, encoding="utf-8", newline="\n")

    for name, text in actual.items():
        assert text == (expected / name).read_text(encoding="utf-8"), name
    assert {path.name for path in expected.glob("[!._]*")} == actual.keys(), "not generated"
    assert generated.exists() == (done.returncode == 0)
