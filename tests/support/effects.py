"""Small skills with effects, a journal that remembers, and an upstream that follows a script."""

import json
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from skillc.compiler.spec.load import load_spec
from skillc.core.wire.problems import Problem
from support.projects import Workspace, missing


def write_skill(workspace, skill, files=None, paths=None):
    ping = {"get": {"operationId": "ping", "responses": {"204": {"description": "Done."}}}}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Notes", "version": "1"},
        "x-skill": skill,
        "paths": paths or {"/ping": ping},
    }
    workspace.spec("notes", document)
    for name, content in (files or {}).items():
        workspace.write(f"specs/notes/{name}", content)


def spec_of(folder, skill, files=None):
    workspace = Workspace(folder)
    write_skill(workspace, skill, files)
    return load_spec(workspace.project, "notes", validate=False)


@dataclass
class Journal:
    actions: list = field(default_factory=list)
    is_broken: bool = False

    async def starting(self, action):
        self.actions.append(action)
        if self.is_broken and action.writes:
            raise Problem("unavailable")

    @property
    def steps(self):
        return [(action.name, action.outcome) for action in self.actions]

    @property
    def text(self):
        return json.dumps([asdict(action) for action in self.actions], default=str)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(
            method=self.command, target=self.path, headers=self.headers, body=body
        )
        self.server.requests.append(request)
        script = self.server.script
        step = script.pop(0) if len(script) > 1 else script[0]
        step = step(request) if callable(step) else step
        if step in ("hang", "drop"):
            self.server.ending.wait(30 if step == "hang" else 0)
            self.close_connection = True
            return
        status, content, *headers = step
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        standard = {"Content-Type": "application/json", "Content-Length": len(content)}
        with suppress(OSError):
            self.send_response(status)
            for name, value in (standard | dict(*headers)).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """Clients that hang up are part of the tests."""


@contextmanager
def scripted_upstream(tls=None):
    """`script` holds (status, body[, headers]), "hang", "drop" or functions; the last repeats."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.script, server.ending = [], [(500, {})], threading.Event()
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.ending.set()
            server.shutdown()


def self_signed(folder):
    """A server's TLS context for 127.0.0.1. Its certificate is the file `cert`."""
    if not shutil.which("openssl"):
        missing("install openssl")
    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=shop"
    extension = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command.split() + extension, cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert", folder / "key")
    return tls
