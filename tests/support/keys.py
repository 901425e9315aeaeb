"""OpenSSH keys, made by OpenSSH."""

import shutil
import subprocess

from support.projects import missing


def ssh_keygen(*arguments, **options):
    if not shutil.which("ssh-keygen"):
        missing("apt-get install openssh-client")
    command = ["ssh-keygen", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def new_key(path, kind="ed25519", passphrase="", comment=""):
    bits = ["-b", "2048"] if kind == "rsa" else []
    ssh_keygen("-q", "-t", kind, *bits, "-N", passphrase, "-C", comment, "-f", path)
    return path


def signers_file(path, keys):
    """`keys` maps what precedes a key on its line to the key's file."""
    lines = (f"{name} {key.with_suffix('.pub').read_text()}" for name, key in keys.items())
    path.write_text("".join(lines))
    return path
