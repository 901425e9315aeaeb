"""Small skills, and gateways that can be stopped and started again, for `overload` and `soak`."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx

from benchmarks.peers import BIN


def small_spec(timeout: float, **declared: object) -> str:
    """Of a skill with one operation: POST /run, from any JSON to any JSON."""
    anything: dict[str, Any] = {"content": {"application/json": {"schema": {}}}}
    operation = {
        "operationId": "run",
        "x-timeout": timeout,
        "requestBody": anything,
        "responses": {"200": {"description": "The result.", **anything}},
    }
    info, paths = {"title": "Load", "version": "1"}, {"/run": {"post": operation}}
    return json.dumps({"openapi": "3.1.0", "info": info, "x-skill": declared, "paths": paths})


def write_handlers(root: Path, skill_id: str, source: str) -> None:
    path = root / "src" / "skills" / skill_id / "handlers.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)


class Gateway:
    def __init__(self, root: Path, environment: Mapping[str, str]) -> None:
        self._root, self._environment = root, {**os.environ, **environment}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.console = root / f"gateway-{self.port}.log"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()

    def start(self) -> None:
        command = [BIN / "skillc", "gateway", "--port", str(self.port)]
        with self.console.open("a") as console:
            self.process = subprocess.Popen(
                command, cwd=self._root, env=self._environment, stdout=console, stderr=console
            )
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + 60
        with httpx.Client(trust_env=False) as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(f"{self.url}/readyz").is_success:
                        return
                time.sleep(0.1)
        self.process.kill()
        raise SystemExit(f"a gateway did not get ready:\n{self.console.read_text()[-5000:]}")
