"""The real Caddy on loopback, as the TLS proxy in front of a server."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

from support.projects import REPOSITORY, eventually, missing

_CONFIGURATION = """{{
    admin off
    auto_https disable_redirects
    skip_install_trust
    default_bind 127.0.0.1
    default_sni 127.0.0.1
    servers {{
        protocols h1 h2
    }}
}}
https://127.0.0.1:{port} {{
    tls internal
    reverse_proxy 127.0.0.1:{upstream_port}
}}
"""


@contextmanager
def tls_proxy(folder, port, upstream_port):
    """Serves https://127.0.0.1:`port`, and yields the file with its root certificate."""
    if not (program := shutil.which("caddy", path=REPOSITORY / ".tools/bin")):
        missing("Caddy is not installed: run .ci/tools")
    folder.mkdir()
    (folder / "Caddyfile").write_text(_CONFIGURATION.format(port=port, upstream_port=upstream_port))
    homes = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(folder))

    def is_up():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            is_listening = probe.connect_ex(("127.0.0.1", port)) == 0
        return is_listening and "certificate obtained" in (folder / "log").read_text()

    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program, "run"], cwd=folder, env=homes, stdout=log, stderr=log)
    try:
        eventually(is_up)
        yield folder / "caddy/pki/authorities/local/root.crt"
    finally:
        process.kill()
        process.wait()
