"""Installs the peers, each in an environment of its own under .tools/."""

import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
_SERVER = ("uvicorn", "uvloop", "httptools")
_PINNED_LIKE_OURS = ("--constraint", str(REPOSITORY / "constraints.txt"))
_PEERS = {
    "datamodel-code-generator": ("datamodel-code-generator", *_PINNED_LIKE_OURS),
    "fastapi-code-generator": ("fastapi-code-generator==0.8.1",),
    "fastapi": ("fastapi", "psycopg[binary,pool]", *_SERVER, *_PINNED_LIKE_OURS),
}


def peer(name: str) -> Path:
    """Returns the folder with the peer's programs."""
    home = REPOSITORY / ".tools" / "peers" / name
    subprocess.run(
        [BIN / "uv", "venv", "-q", "--allow-existing", "-p", sys.executable, home], check=True
    )
    install = [BIN / "uv", "pip", "install", "-q", "--compile-bytecode", "-p", home, *_PEERS[name]]
    subprocess.run(install, check=True)
    return home / "bin"
