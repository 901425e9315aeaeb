"""A temporary PostgreSQL cluster on loopback, run with the installed server programs."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from secrets import token_hex
from types import TracebackType
from typing import Self

from skillc.core.errors import SkillcError

INSTALL_HINT = (
    "PostgreSQL's server programs (initdb, pg_ctl) were not found: install them, as with "
    "`apt-get install postgresql` or `brew install postgresql`, or put them on PATH"
)


def find_programs() -> Path | None:
    """The folder with initdb, which Debian keeps off PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(installed, key=lambda path: float(path.parts[-3]), default=None)
    return newest.parent if newest else None


class ScratchPostgres:
    def __init__(self, *, durable: bool = False) -> None:
        programs = find_programs()
        if programs is None:
            raise SkillcError(INSTALL_HINT)
        self.programs = programs
        self._durable = durable
        self._password = token_hex(16)
        self._home = Path(tempfile.mkdtemp(prefix="skillc-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
        self._watchdog: subprocess.Popen[bytes] | None = None
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port: int = probe.getsockname()[1]

    def __enter__(self) -> Self:
        try:
            (self._home / "password").write_text(self._password)
            if self._user:
                for path in (self._home, self._home / "password"):
                    shutil.chown(path, self._user)
            access = ("--username=postgres", "--auth=password", "--pwfile=password")
            self._run("initdb", "data", "--no-sync", "--encoding=UTF8", "--locale=C", *access)
            self._start_watchdog()
            self.start()
        except BaseException:
            self._remove()
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if (self._home / "data" / "postmaster.pid").exists():
                self.stop()
        finally:
            self._remove()

    def start(self) -> None:
        options = (
            f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= "
            f"-c fsync={'on' if self._durable else 'off'}"
        )
        self._run("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", "-o", options)

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=fast")

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres:{self._password}@127.0.0.1:{self.port}/{database}"

    def create_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"scratch_{token_hex(6)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres", name)
        return self.url(name)

    def _start_watchdog(self) -> None:
        """Starts a shell that removes the cluster when its input closes, even if we are killed."""
        if os.name == "posix":
            script = 'read -r _; "$0" stop --pgdata="$1/data" --mode=immediate; rm -rf "$1"'
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", script, self.programs / "pg_ctl", self._home],
                cwd=self._home.parent,
                user=self._user,
                env={"PATH": os.defpath},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def _remove(self) -> None:
        if self._watchdog is not None:
            self._watchdog.communicate(b"\n")
        shutil.rmtree(self._home, ignore_errors=True)

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self.programs / program, *arguments],
            cwd=self._home,
            user=self._user,
            env={"PATH": os.defpath, "LC_ALL": "C", "PGPASSWORD": self._password},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise SkillcError(f"scratch PostgreSQL: {program} failed: {done.stderr.strip()}")
