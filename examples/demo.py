"""Finds the bug in the README's skill, then releases and rolls back. Run it with `make demo`."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import httpx

SKILL = "create_invoice"
SKILLC = [sys.executable, "-m", "skillc"]
GATEWAY = [*SKILLC, "gateway", *([] if sys.platform == "linux" else ["--unsafe-no-sandbox"])]
EXAMPLES = Path(__file__).resolve().parent
BILLING = [sys.executable, str(EXAMPLES / "billing" / "service.py")]
INVOICE = {
    "customer": {
        "name": "Muster Maschinenbau GmbH",
        "email": "buchhaltung@muster.example",
        "address": {
            "street": "Königstraße 12",
            "postal_code": "70173",
            "city": "Stuttgart",
            "country": "DE",
        },
    },
    "lines": [{"description": "Wartung", "quantity": 3, "unit_price": 120.5, "vat_rate": 19}],
}
WRONG_LINE = {"description": "Wartung", "quantity": 0, "unit_price": 120.505, "vat": 19}


def heading(text: str) -> None:
    print(f"\n=== {text}", flush=True)


def skillc(*arguments: str, exit_code: int = 0) -> None:
    print(f"\n$ skillc {' '.join(arguments)}", flush=True)
    done = subprocess.run([*SKILLC, *arguments], stdin=subprocess.DEVNULL, check=False)
    if done.returncode != exit_code:
        sys.exit("The demo failed.")


def wait_for(is_true: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if is_true():
                return
        time.sleep(0.1)
    consoles = "".join(path.read_text() for path in Path().glob("*.log"))
    sys.exit(f"{consoles}The demo waited in vain for {what}.")


@contextmanager
def server(*command: str) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with Path(f"{port}.log").open("w") as console:
        process = subprocess.Popen([*command, "--port", str(port)], stdout=console, stderr=console)
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60
        ) as client:
            wait_for(lambda: client.get("/healthz").is_success, " ".join(command))
            yield client
    finally:
        process.terminate()
        process.wait()


def post(client: httpx.Client, prefix: str, body: object, status: int, *shown: str) -> None:
    answer = client.post(f"{prefix}/invoices", json=body)
    print(f"\nPOST {prefix}/invoices -> {answer.status_code}")
    if answer.status_code != status:
        sys.exit(f"{answer.text}\nThe demo expected {status}.")
    for name in shown:
        value = answer.headers.get(name) or answer.json()[name]
        for item in value if isinstance(value, list) else [value]:
            print(f"  {name}: {json.dumps(item) if isinstance(item, dict) else item}", flush=True)


def edit(path: str, old: str, new: str) -> None:
    print(f"\n{path}: {old.strip()} -> {new.strip()}")
    Path(path).write_bytes(Path(path).read_bytes().replace(old.encode(), new.encode(), 1))


def find_a_bug() -> None:
    heading("A spec, its table and its handler")
    spec, schema = "specs/seats/openapi.yaml", "specs/seats/schema.sql"
    handlers = "src/skills/seats/handlers.py"
    for path in map(Path, (spec, schema, handlers)):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(EXAMPLES / "seats" / path.name, path)
        print(f"\n# {path}\n{path.read_text()}", end="")
    skillc("generate")
    heading("Check it: two callers can book the same seat")
    skillc("check", exit_code=1)
    heading("Let the database decide who was first")
    edit(schema, "NOT NULL", "NOT NULL UNIQUE")
    edit(spec, "VALUES (:seat)", "VALUES (:seat) ON CONFLICT DO NOTHING")
    insert = "await ctx.db.add_booking(seat=seat)"
    edit(handlers, insert, f"if not {insert}:\n        return operations.BookSeat409()")
    skillc("generate")
    skillc("check")


def serve_invoices() -> None:
    heading("A larger skill, which writes invoices")
    skillc("new", SKILL, "--example", SKILL)
    skillc("generate")
    heading("Send a valid and an invalid request")
    with server(*SKILLC, "serve") as client:
        post(
            client, f"/skills/{SKILL}", INVOICE, 201, "invoice_number", "gross_total", "api_status"
        )
        post(client, f"/skills/{SKILL}", INVOICE | {"lines": [WRONG_LINE]}, 422, "errors")
    skillc("logs")


def operate() -> None:
    heading("The gateway, which is optional: release version 1")
    skillc("release", SKILL)
    subprocess.run(
        [*SKILLC, "approve", SKILL, "1", "--by", "demo", "--yes"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    skillc("activate", SKILL, "1")
    create_key = [*SKILLC, "keys", "create", "demo", "--scope", SKILL, "skillc:review"]
    key = subprocess.check_output(create_key, text=True).strip()
    with server(*GATEWAY) as client:
        client.headers["Authorization"] = f"Bearer {key}"

        def call_version(number: int) -> None:
            def is_served() -> bool:
                contract = client.get(f"/specs/{SKILL}.json")
                return contract.is_success and contract.json()["x-skill"]["version"] == number

            wait_for(is_served, f"version {number}")
            post(client, f"/skills/{SKILL}", INVOICE, 201, "invoice_number")

        call_version(1)
        heading("A hotfix: shorter invoice numbers")
        edit(f"specs/{SKILL}/openapi.yaml", "  version: 1\n", "  version: 2\n")
        edit(
            f"src/skills/{SKILL}/storage.py",
            "{ctx.settings.number_prefix}",
            "{ctx.settings.number_prefix[0]}",
        )
        skillc("generate")
        skillc("release", SKILL)
        heading("Stage it: nothing is written, and nobody is charged")
        post(client, f"/staging/{SKILL}/2", INVOICE, 201, "invoice_number", "X-Effects")
        skillc("approve", SKILL, "2", "--by", "demo")
        skillc("activate", SKILL, "2")
        call_version(2)
        heading("Roll back, with no redeploy")
        skillc("rollback", SKILL)
        call_version(1)
        skillc("status")


@contextmanager
def demo_project() -> Iterator[None]:
    """Enters an empty, temporary project, with a billing service for create_invoice."""
    for name in [name for name in os.environ if name.startswith(("SKILL_", "SKILLC_"))]:
        del os.environ[name]
    os.environ["BILLING_TOKEN"] = os.environ["SKILL_CREATE_INVOICE__BILLING__SECRET"] = "demo"
    with tempfile.TemporaryDirectory() as project, chdir(project), server(*BILLING) as billing:
        Path("pyproject.toml").write_text("[tool.skillc]\n")
        os.environ["SKILL_CREATE_INVOICE__BILLING__URL"] = str(billing.base_url)
        yield


def main() -> None:
    with demo_project():
        find_a_bug()
        serve_invoices()
        operate()
    print("\nThe demo is done. Next: docs/tutorial.md")


if __name__ == "__main__":
    main()
