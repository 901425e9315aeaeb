"""The peak memory of an upload through the sandboxed gateway. It reads Linux's /proc."""

import hashlib
import re
from pathlib import Path
from random import Random

import httpx
import psutil
import yaml

from benchmarks.load import running
from benchmarks.peers import BIN
from benchmarks.projects import INVOICE, generate, write_project
from benchmarks.results import print_table, spread
from benchmarks.serving import deploy

_SIZE = 20_000_000
_FILE = {"type": "string", "format": "binary", "maxLength": _SIZE}
_UPLOAD = {
    "operationId": "upload",
    "requestBody": {
        "content": {"multipart/form-data": {"schema": {"properties": {"file": _FILE}}}}
    },
}
_HANDLER = """

async def upload(request, ctx):
    import hashlib

    return hashlib.sha256(request.form.file.content).hexdigest()
"""


def main(scratch: Path, rounds: int) -> None:
    spec = yaml.safe_load(INVOICE.spec())
    spec["paths"]["/upload"] = {"post": _UPLOAD}
    spec["x-skill"] = spec.get("x-skill", {}) | {"limits": {"body_bytes": _SIZE + 1000}}
    root = write_project(scratch / "uploaded", {"invoice": yaml.safe_dump(spec)})
    INVOICE.write_handlers(root, ["invoice"])
    with (root / "src/skills/invoice/handlers.py").open("a") as handlers:
        handlers.write(_HANDLER)
    generate(root)
    url = f"sqlite:///{root}/registry.db"
    key, content = deploy(root, url, ["invoice"]), Random(0).randbytes(_SIZE)
    gateway, worker = [], []
    for _ in range(rounds):
        command, environment = [BIN / "skillc", "gateway"], {"SKILLC_DATABASE_URL": url}
        with running(command, root, environment, "/skills/invoice", key) as server:
            address = httpx.URL(server.url).join("/skills/invoice/upload")
            _send(address, key, b"warm-up")
            before = {process: _kibibytes(process, "VmRSS") for process in server.processes()}
            _send(address, key, content)
            own, *others = (
                (_kibibytes(p, "VmHWM") - size) * 1024 / 1e6 for p, size in before.items()
            )
        gateway.append(own)
        worker.append(max(others))
    titles = ("Upload, MB", "Gateway's peak growth, MB", "Worker's peak growth, MB")
    print_table(titles, [(f"{_SIZE / 1e6:g}", spread(gateway, 0), spread(worker, 0))])


def _send(address: httpx.URL, key: str, content: bytes) -> None:
    headers, files = {"Authorization": f"Bearer {key}"}, {"file": ("a.bin", content)}
    answer = httpx.post(address, headers=headers, files=files, timeout=60, trust_env=False)
    if answer.json() != hashlib.sha256(content).hexdigest():
        raise SystemExit(f"The upload did not arrive: {answer.text}")


def _kibibytes(process: psutil.Process, name: str) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(rf"{name}:\s*(\d+)", status)[0])
