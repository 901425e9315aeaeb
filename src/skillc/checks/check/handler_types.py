"""Runs strict mypy on handler packages, and checks each handler against the generated protocol."""

import ast
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from skillc.checks.scan.sources import decode
from skillc.compiler.spec.code_hash import shared_folders
from skillc.core.contract.model import Contract
from skillc.core.diagnostics import Diagnostic, Location
from skillc.core.errors import SkillcError
from skillc.core.project import Project

_OPTIONS = (
    "--config-file=",
    "--strict",
    "--explicit-package-bases",
    "--follow-imports=silent",
    "--output=json",
    "--no-error-summary",
)
# These comments configure mypy for a whole file, or switch it off there.
_FILE_SETTINGS = re.compile(r"^# mypy: .*|^[ \t]*#[ \t]*type:[ \t]*ignore.*", re.MULTILINE)
_TEST_MODULE = re.compile(r"test_.*|conftest\.py")
_PROBE = "skillc_handler_probe.py"


def check_types(project: Project, contracts: Mapping[str, Contract]) -> list[Diagnostic]:
    found = []
    present = {}
    for skill, contract in contracts.items():
        if _handlers_file(project, skill).is_file():
            present[skill] = contract
        else:
            found += [_missing(project, skill, name) for name in contract.operations]
    if not present:
        return found
    probe, handler_by_line = _probe(present)
    folders = {project.handlers / skill for skill in present}
    folders.update(folder for skill in present for folder in shared_folders(project, skill))
    files = [
        path
        for folder in sorted(folders)
        for path in sorted(folder.rglob("*.py"))
        if path.is_file() and not _TEST_MODULE.fullmatch(path.name)
    ]
    for error in _mypy(project, files, probe):
        if Path(error["file"]).name != _PROBE:
            found.append(_in_file(project, error))
        elif error["line"] in handler_by_line:
            found.append(_against_protocol(project, *handler_by_line[error["line"]], error))
        else:
            raise SkillcError(f"mypy cannot check the generated code: {error['message']}")
    return found


def _probe(contracts: Mapping[str, Contract]) -> tuple[str, dict[int, tuple[str, str]]]:
    """Returns code that assigns each handler to the protocol, and the handler for each line."""
    lines, handler_by_line = [], {}
    for skill, contract in contracts.items():
        lines.append(f"import generated.{skill}.operations, skills.{skill}.handlers")
        for name in contract.operations:
            lines += [
                f"def _{len(lines)}(protocol: generated.{skill}.operations.Handlers) -> None:",
                f"    expected = protocol.{name}",
                f"    expected = skills.{skill}.handlers.{name}",
            ]
            handler_by_line[len(lines)] = skill, name
    return "\n".join(lines) + "\n", handler_by_line


def _mypy(project: Project, files: Sequence[Path], probe: str) -> list[Any]:
    cache = os.environ.get("MYPY_CACHE_DIR") or project.state / "mypy"
    bases = os.pathsep.join(dict.fromkeys(str(package.parent) for package in project.packages))
    with tempfile.TemporaryDirectory(prefix="skillc-types-") as name:
        folder = Path(name)
        (folder / _PROBE).write_text(probe, encoding="utf-8")
        command = [sys.executable, "-P", "-m", "mypy", *_OPTIONS, f"--cache-dir={cache}"]
        done = subprocess.run(
            [*command, *_shadow_options(files, folder), folder / _PROBE, *files],
            cwd=project.root,
            env=os.environ | {"MYPYPATH": bases, "PYTHONUTF8": "1"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    messages = [json.loads(line) for line in done.stdout.split("\n") if line.startswith("{")]
    errors = [message for message in messages if message["severity"] == "error"]
    if done.returncode and not errors:
        reason = (done.stderr + done.stdout).strip().rpartition("\n")[2]
        raise SkillcError(f"mypy stopped with exit code {done.returncode}: {reason}")
    return errors


def _shadow_options(files: Sequence[Path], folder: Path) -> Iterator[str]:
    """Yields mypy options that replace files with copies that lack file-wide settings."""
    for number, path in enumerate(files):
        text, changes = _FILE_SETTINGS.subn("#", decode(path.name, path.read_bytes()))
        if changes:
            shadow = folder / f"{number}.shadow"
            shadow.write_text(text, encoding="utf-8")
            yield from ("--shadow-file", str(path), str(shadow))


def _in_file(project: Project, error: Any) -> Diagnostic:
    path = project.root / error["file"]
    skill = next((parent.name for parent in path.parents if parent.parent == project.handlers), "")
    return Diagnostic(
        f"mypy-{error['code'] or 'error'}",
        error["message"],
        Location(project.relative(path), max(error["line"], 1), max(error["column"] + 1, 1)),
        hint=" ".join((error["hint"] or "").split()),
        skill=skill,
    )


def _against_protocol(project: Project, skill: str, name: str, error: Any) -> Diagnostic:
    if error["code"] == "attr-defined":
        if "explicitly export" not in error["message"]:
            return _missing(project, skill, name)
        message = f"the handler {name} is imported but not exported"
        hint = f"write `import {name} as {name}`, or list it in __all__"
    else:
        types = re.search(r'has type (".*"), variable has type (".*")', error["message"])
        mismatch = f"it is {types[1]}, and must be {types[2]}" if types else error["message"]
        message = f"the handler {name} does not fit the Handlers protocol: {mismatch}"
        operations = project.relative(project.generated / skill / "operations.py")
        hint = f"make it an `async def` with the signature that {operations} gives"
    return Diagnostic(
        "handler-type", message, handler_place(project, skill, name), hint=hint, skill=skill
    )


def _missing(project: Project, skill: str, name: str) -> Diagnostic:
    return Diagnostic(
        "missing-handler",
        f"there is no handler {name}",
        Location(project.relative(_handlers_file(project, skill))),
        hint="`skillc generate` adds a stub for it, or says which function to rename",
        skill=skill,
    )


def handler_place(project: Project, skill: str, name: str) -> Location:
    """Finds where handlers.py defines, assigns or imports the name."""
    path = _handlers_file(project, skill)
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case (
                ast.FunctionDef(name=bound)
                | ast.AsyncFunctionDef(name=bound)
                | ast.Name(id=bound, ctx=ast.Store())
                | ast.alias(asname=str(bound))
                | ast.alias(name=bound)
            ) if bound == name:
                return Location(project.relative(path), node.lineno, node.col_offset + 1)
    return Location(project.relative(path))


def _handlers_file(project: Project, skill: str) -> Path:
    return project.handlers / skill / "handlers.py"
