"""The real Mailpit on loopback."""

import os
import shutil
import smtplib
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import httpx

from support.projects import REPOSITORY, eventually, free_port, missing


class Mailpit:
    def __init__(self, folder):
        places = os.pathsep.join([str(REPOSITORY / ".tools/bin"), os.environ.get("PATH", "")])
        self._program = shutil.which("mailpit", path=places)
        if self._program is None:
            missing("Mailpit is not installed: run .ci/tools")
        self._database = folder / "mailpit.db"
        self._http_port, self.smtp_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self._http_port}"
        self.api = httpx.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False)

    def start(self, *flags):
        command = [self._program, "--database", self._database, "--max", "0", "--quiet"]
        command += ["--listen", f"127.0.0.1:{self._http_port}"]
        command += ["--smtp", f"127.0.0.1:{self.smtp_port}"]
        self.process = subprocess.Popen(
            [*command, *flags, "--disable-version-check", "--smtp-disable-rdns"]
        )
        eventually(self._is_up)

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def started_with(self, *flags):
        self.stop()
        self.start(*flags)
        try:
            yield
        finally:
            self.stop()
            self.start()

    def send(self, *messages, envelope=None):
        with self._smtp() as smtp:
            for message in messages:
                smtp.send_message(message, to_addrs=envelope)

    def search(self, address):
        """Every message whose addresses contain this text, newest first."""
        query = {"query": f"addressed:{address}", "limit": 10_000}
        return self.api.get("/search", params=query).json()["messages"]

    def backdate(self, address, milliseconds):
        """Changes receipt times, over which a sender has no power."""
        with closing(sqlite3.connect(self._database, timeout=30)) as database, database:
            change = "UPDATE mailbox SET Created = Created - ? WHERE ID = ?"
            database.executemany(change, [(milliseconds, m["ID"]) for m in self.search(address)])

    def _smtp(self):
        return smtplib.SMTP("127.0.0.1", self.smtp_port, "localhost", timeout=60)

    def _is_up(self):
        assert self.process.poll() is None, "Mailpit has ended"
        try:
            with self._smtp():
                return self.api.get(f"{self.url}/readyz").status_code == 200
        except (OSError, httpx.TransportError):
            return False


@contextmanager
def running_mailpit(folder):
    mailpit = Mailpit(folder)
    try:
        mailpit.start()
        yield mailpit
    finally:
        mailpit.stop()
        mailpit.api.close()
