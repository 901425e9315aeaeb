"""A project in a temporary folder, driven through the `skillc` command."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from skillc.core.project import Project

REPOSITORY = Path(__file__).resolve().parents[2]
SKILLC = [sys.executable, "-m", "skillc"]


def missing(hint):
    """A missing server skips the test on a user's machine and fails it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(hint)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=60):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return result


class Workspace:
    def __init__(self, root, settings="strict = false"):
        self.root = Path(root).resolve()
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("SKILL_", "SKILLC_"))}
        if settings is not None:
            self.write("pyproject.toml", f"[tool.skillc]\n{settings}\n")

    @property
    def project(self):
        return Project.find(self.root)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def spec(self, skill, content):
        return self.write(f"specs/{skill}/openapi.yaml", content)

    def handlers(self, skill, content):
        return self.write(f"src/skills/{skill}/handlers.py", content)

    def run(self, *arguments, expect=0):
        """Runs skillc. `expect=None` allows any exit code."""
        done = subprocess.run(
            [*SKILLC, *map(str, arguments)],
            cwd=self.root,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        done.output = done.stdout + done.stderr
        assert "Traceback (most recent call last)" not in done.output, done.output
        assert expect in (None, done.returncode), done.output
        return done

    @contextmanager
    def serving(self, command="serve", *flags):
        """An HTTP client for the running server, with its `process` and `console` file."""
        port = free_port()
        console = self.root / f"{command}-{port}.log"
        with console.open("w") as sink:
            process = subprocess.Popen(
                [*SKILLC, command, "--port", str(port), *flags],
                cwd=self.root,
                env=self.env,
                stdout=sink,
                stderr=sink,
            )

        def is_up():
            assert process.poll() is None, console.read_text()
            try:
                return client.get("/healthz").status_code == 200
            except httpx.TransportError:
                return False

        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False
            ) as client:
                client.process, client.console = process, console
                eventually(is_up, 120)
                yield client
        finally:
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
