"""The real PgBouncer on loopback, in transaction mode."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from support.projects import eventually, free_port, missing


@contextmanager
def pgbouncer(url, pool_size=1):
    """Yields the URL of the same database and user behind the pooler.

    With one server connection, whatever a client leaves on it reaches the next client.
    """
    program = shutil.which("pgbouncer", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if program is None:
        missing("PgBouncer is not installed: apt-get install pgbouncer")
    server, port = urlsplit(url), free_port()

    def is_up():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory(prefix="pgbouncer-") as name:
        folder = Path(name)
        (folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={server.hostname} port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            f"default_pool_size = {pool_size}\nmax_client_conn = 1000\n"
        )
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            shutil.chown(folder, user)
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [program, "pgbouncer.ini"], cwd=folder, user=user, stdout=log, stderr=log
            )
        try:
            eventually(is_up)
            yield url.replace(f":{server.port}/", f":{port}/")
        finally:
            process.kill()
            process.wait()
