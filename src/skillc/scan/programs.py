"""Finding and running a scanner's program."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from skillc.errors import SkillcError, require_extra
from skillc.scan.findings import NotRun
from skillc.scan.settings import Settings


def need_module(module: str) -> None:
    try:
        require_extra("check", module)
    except SkillcError as error:
        raise NotRun(str(error)) from None


def find_program(name: str, chosen: str, settings: Settings) -> str:
    wanted = chosen or name
    if os.sep in wanted or "/" in wanted:
        wanted = str(settings.root / os.path.expanduser(wanted))  # noqa: PTH111 (Path's can raise)
    if found := shutil.which(wanted):
        return str(Path(found).absolute())
    if chosen:
        raise NotRun(f"{chosen!r}, set in [tool.skillc.scan], is not a program")
    raise NotRun(
        f"it is not on PATH: install it in an environment of its own, "
        f"or give its path as {name} in [tool.skillc.scan]"
    )


def too_slow(settings: Settings) -> NotRun:
    return NotRun(f"it took longer than {settings.timeout} s (timeout in [tool.skillc.scan])")


def json_report(
    command: Sequence[str],
    folder: Path,
    settings: Settings,
    *,
    exit_codes: Collection[int],
    variables: Mapping[str, str] | None = None,
) -> tuple[int, Any]:
    """The program's exit code and parsed output. Its own words may quote code, so none are kept."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SEMGREP_", "GITLEAKS_"))}
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=inherited | dict(variables or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise NotRun(f"it could not be started ({error.strerror})") from None
    with process:
        try:
            output, _ = process.communicate(timeout=settings.timeout)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise too_slow(settings) from None
    if process.returncode not in exit_codes:
        raise NotRun(f"it crashed with exit code {process.returncode}")
    try:
        return process.returncode, json.loads(output)
    except ValueError:
        raise NotRun(f"it ended with exit code {process.returncode} and no report") from None
