"""Tests the sign-up application from a new address to a verified account.

python examples/email_test/orchestrator.py --skillc http://127.0.0.1:8000 --runs 20

For a gateway, set SKILLC_TOKEN to a key with the scopes email_test and email_test:link.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import httpx


class Failed(Exception):
    pass


def checked(step: str, response: httpx.Response) -> Any:
    """Its message names the step and not the URL, which may hold a token."""
    if not response.is_success:
        raise Failed(f"{step} answered {response.status_code}")
    return response.json()


def decide(observation: dict[str, Any]) -> str:
    """The agent's decision. A model could make it, since an observation has no mail text."""
    return {"found": "continue", "expired": "fail"}.get(observation["status"], "wait")


def await_mail(skill: httpx.Client, run: str) -> None:
    decision = "wait"
    while decision == "wait":
        seen = checked("observing", skill.post(f"{run}/observations", json={"wait_seconds": 10}))
        decision = decide(seen)
        checked("deciding", skill.post(f"{run}/decisions", json={"decision": decision}))
    if decision == "fail":
        raise Failed(f"{seen['ended_by']} with {seen['reason']}")


def verify_new_account(skill: httpx.Client, app: httpx.Client, contract: dict[str, Any]) -> None:
    run, address = f"/runs/{contract['run_id']}", contract["recipient"]
    try:
        headers = {"X-Run-Id": contract["run_id"]}
        checked("signing up", app.post("/signup", json={"email": address}, headers=headers))
    except (Failed, httpx.HTTPError):
        skill.post(f"{run}/decisions", json={"decision": "fail", "basis": "application_error"})
        raise
    await_mail(skill, run)
    link = checked("getting the link", skill.get(f"{run}/link"))
    checked("opening the link", app.get(link["url"]))
    if not checked("reading the account", app.get(f"/accounts/{address}"))["verified"]:
        raise Failed("the link did not verify this account")


def one_test(skill: httpx.Client, app: httpx.Client, ttl: int, number: int) -> tuple[bool, str]:
    expected = {
        "event": "signup_verification",
        "expected_subject": "Confirm your email address",
        "link_host": app.base_url.netloc.decode(),
        "link_path_prefix": "/verify",
        "ttl_seconds": ttl,
    }
    name = f"test {number}"
    try:
        contract = checked("creating the run", skill.post("/runs", json=expected))
        name = contract["run_id"]
        try:
            verify_new_account(skill, app, contract)
        finally:
            with suppress(httpx.HTTPError):  # A later run cleans up instead.
                skill.delete(f"/runs/{name}")
    except Failed as failure:
        return False, f"{name} failed: {failure}"
    except httpx.HTTPError as error:
        return (
            False,
            f"{name} failed: {type(error).__name__} at {error.request.url.netloc.decode()}",
        )
    return True, f"{name} verified"


def main() -> int:
    parser = argparse.ArgumentParser(description="Signs up accounts and verifies each by mail.")
    parser.add_argument("--skillc", default="http://127.0.0.1:8000", help="serve or a gateway")
    parser.add_argument("--app", default="http://127.0.0.1:8200")
    parser.add_argument("--runs", type=int, default=1, help="how many at once, up to 50")
    parser.add_argument("--ttl", type=int, default=90, help="seconds for each mail to arrive")
    options = parser.parse_args()
    if not 1 <= options.runs <= 50:
        parser.error("--runs must be from 1 to 50")
    token = os.environ.get("SKILLC_TOKEN")
    with (
        httpx.Client(
            base_url=f"{options.skillc.rstrip('/')}/skills/email_test",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=70,
        ) as skill,
        httpx.Client(base_url=options.app, timeout=70) as app,
        ThreadPoolExecutor(options.runs) as pool,
    ):
        test = partial(one_test, skill, app, options.ttl)
        results = list(pool.map(test, range(1, options.runs + 1)))
    for _, line in results:
        print(line)
    return 0 if all(passed for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
