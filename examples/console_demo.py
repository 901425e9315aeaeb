"""The console on a temporary registry, with a hotfix to review. Run it with `make console`."""

import os
import random
import signal
import subprocess
import sys
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from demo import GATEWAY, INVOICE, SKILL, SKILLC, demo_project, edit, server, wait_for

USER = "reviewer@example.com"
AGENTS = ("billing-agent", "support-agent")


def skillc(*arguments: str) -> str:
    print(f"$ skillc {' '.join(arguments)}", flush=True)
    done = subprocess.run([*SKILLC, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}The demo failed.")
    return done.stdout.strip()


def new_signer(name: str) -> str:
    """Lists a new key under `name` in the approvers file, and returns the private key."""
    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    with Path("approvers").open("a") as approvers:
        print(name, public.decode(), file=approvers)
    return key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()


def release_two_versions() -> None:
    for name in ("developer", "maintainer"):
        Path(f"{name}.key").write_text(new_signer(f"{name}@example.com"))
    os.environ["SKILLC_CONSOLE_KEY"] = new_signer("*@example.com")
    os.environ["SKILLC_APPROVERS"] = str(Path("approvers").resolve())
    skillc("new", SKILL, "--example", SKILL)
    skillc("generate")
    skillc("release", SKILL, "--key", "developer.key")
    skillc("approve", SKILL, "1", "--key", "maintainer.key", "--yes")
    skillc("activate", SKILL, "1", "--by", "maintainer@example.com")
    spec = f"specs/{SKILL}/openapi.yaml"
    edit(spec, "  version: 1\n", "  version: 2\n")
    edit(spec, "maximum: 10000,", "maximum: 1000,")
    edit(f"src/skills/{SKILL}/money.py", "(net * rate + 50) // 100", "(net * rate + 49) // 100")
    edit(f"src/skills/{SKILL}/money.py", "rounded half up", "rounded half down")
    skillc("generate")
    skillc("release", SKILL, "--key", "developer.key", "--check")


def call(gateway: httpx.Client, key: str, prefix: str = f"/skills/{SKILL}") -> None:
    """Creates an invoice, and now and then gets one wrong."""
    line = INVOICE["lines"][0] | {
        "quantity": random.choice([1] * 12 + [3] * 7 + [0]),
        "unit_price": random.choice([19.99, 49, 80, 120.5, 240, 999]),
    }
    headers = {"Authorization": f"Bearer {key}"}
    gateway.post(f"{prefix}/invoices", json=INVOICE | {"lines": [line]}, headers=headers)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    random.seed(1)
    print("Setting up takes about a minute, most of it to check the hotfix.")
    with suppress(KeyboardInterrupt), demo_project():
        os.environ["SKILLC_SUBJECT_KEY"] = os.urandom(32).hex()
        release_two_versions()
        keys = [skillc("keys", "create", agent, "--scope", SKILL) for agent in AGENTS]
        token = skillc("keys", "create", USER, "--scope", SKILL, "skillc:review")
        skillc("shadow", SKILL, "2", "--by", "maintainer@example.com")
        with server(*GATEWAY) as gateway:
            wait_for(lambda: gateway.get("/readyz").is_success, "the gateway")
            os.environ.update(SKILLC_URL=str(gateway.base_url), SKILLC_TOKEN=token)
            call(gateway, token, f"/staging/{SKILL}/2")
            for _ in range(40):
                call(gateway, random.choice(keys))
                time.sleep(0.05)
            with server(*SKILLC, "console", "--by", USER) as console:
                printed = Path(f"{console.base_url.port}.log").read_text().split()
                address = printed[printed.index("Console:") + 1] + "&next=/%3Fperiod%3D1h"
                print(f"\nThe console is at {address}", flush=True)
                print("Calls keep arriving. Ctrl-C ends the demo and deletes its registry.")
                webbrowser.open(address)
                while True:
                    call(gateway, random.choice(keys))
                    time.sleep(random.expovariate(1))


if __name__ == "__main__":
    main()
