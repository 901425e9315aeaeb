"""These run in a folder without a project."""

import asyncio
import json
import os
import pty
import subprocess
import time

import pytest

from skillc.registry import gateways, keys
from skillc.registry.location import opened
from skillc.registry.log import open_log
from skillc.runtime.audit.records import CallRecord
from support.projects import SKILLC
from support.registries import active, sql, stock, tamper

pytestmark = pytest.mark.slow


DAY = 86_400


def test_rollback_returns_to_what_was_active_before_whoever_switched(skillc, configured):
    stock(configured)
    skillc("activate", "notes", 3)
    assert "skillc disable notes" in skillc("rollback", "notes", expect=1).stderr
    sql(configured, "UPDATE skills SET active_flag = (version = 1)")
    assert "as before" in skillc("activate", "notes", 1).stdout
    done = skillc("rollback", "notes", "--by", "ana", "--note", "bad totals", "--format", "json")
    assert json.loads(done.stdout) == {"skill": "notes", "active": 3, "before": 1}
    skillc("disable", "notes")
    assert active(configured) == []
    skillc("rollback", "notes")
    assert active(configured) == [3]

    shown = [line.split()[1:] for line in skillc("status", "--history").stdout.splitlines()]
    assert ["3", "activated", "ana", "rollback:", "bad", "totals"] in shown
    assert any(line[:2] == ["1", "activated"] and line[2].startswith("SQL") for line in shown)


def test_refusals_name_what_there_is(skillc, configured):
    assert "no registry yet" in skillc("disable", "notes", expect=1).stderr
    stock(configured)
    for command in ("rollback", "disable", "status"):
        assert "did you mean 'notes'" in skillc(command, "note", expect=1).stderr
    for version in (4, 10**30):
        assert "it has 1, 2, 3" in skillc("activate", "notes", version, expect=1).stderr
    skillc("approve", "notes", 1, "--by", " ", expect=2)


def test_a_changed_bundle_is_neither_approved_nor_activated_but_can_be_replaced(skillc, configured):
    stock(configured, approved=[1], unapproved=[2])
    skillc("activate", "notes", 1)
    tamper(configured, "UPDATE skillc_bundles SET content = 'x' WHERE version = 1")
    assert "was changed" in skillc("activate", "notes", 1, expect=1).stderr
    assert "was changed" in skillc("approve", "notes", 1, "--by", "ana", expect=1).stderr
    assert "no usable bundle" in skillc("approve", "notes", 2, "--by", "ana").stdout


def test_status_says_why_a_version_does_not_start(skillc, configured):
    assert json.loads(skillc("status", "--format", "json").stdout) == {"skills": []}
    stock(configured, approved=[1, 2], unapproved=[3])
    skillc("activate", "notes", 2)
    with opened(configured) as db:
        for name in ("running", "silent", "stopped"):
            gateways.report(db, name, [gateways.SkillState("notes", 2, 1, "no module\x1b\0 x")])
        gateways.forget(db, "stopped")
    long_ago = "seen_at = '2020-01-01T00:00:00.000Z'"
    sql(configured, f"UPDATE skillc_gateways SET {long_ago} WHERE gateway_id = 'silent'")
    line = "gateway running serves version 1; version 2 does not start: no module\\x1b"
    assert line in skillc("status").stdout
    [found] = json.loads(skillc("status", "notes", "--format", "json").stdout)["skills"]
    assert [entry["gateway"] for entry in found["gateways"]] == ["running"]
    assert [entry["state"] for entry in found["versions"]] == ["approved", "active", "unapproved"]


@pytest.mark.parametrize(
    ("shown", "output"), [("stdout", "text"), ("stderr", "text"), ("stderr", "json")]
)
def test_at_a_terminal_approve_asks_first(tmp_path, shown, output):
    url = f"sqlite:///{tmp_path}/registry.db"
    stock(url, approved=[], unapproved=[1])
    for answer, code, approvals in ((b"n\n", 1, []), (b"y\n", 0, [("ana",)])):
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        done = subprocess.run(
            [*SKILLC, "approve", "notes", "1", "--by", "ana", "--format", output],
            env=os.environ | {"SKILLC_DATABASE_URL": url},
            stdin=theirs,
            **{"stdout": subprocess.PIPE, shown: theirs},
            timeout=120,
            check=False,
        )
        os.close(ours)
        os.close(theirs)
        assert done.returncode == code
        assert sql(url, "SELECT approved_by FROM skillc_approvals") == approvals


def test_keys(skillc, configured):
    def create(*arguments):
        [key] = skillc("keys", "create", *arguments).stdout.splitlines()
        return key

    def valid():
        with opened(configured) as db:
            return [key in keys.find(db, made) for key in made]

    made = [
        create("ana", "--scope", "notes", "notes:write", "--scope", "skillc:review"),
        create("ana", "--scope", "notes", "--expires", "90d"),
        create("ben", "--scope", "notes"),
        create("cem", "--scope", "notes"),
        create("dan", "--scope", "notes"),
    ]
    expired = "expires_at = '2020-01-01T00:00:00.000Z'"
    sql(configured, f"UPDATE skillc_keys SET {expired} WHERE user_id = 'dan'")
    assert valid() == [True, True, True, True, False]
    listed = json.loads(skillc("keys", "list", "--format", "json").stdout)["keys"]
    assert ["notes", "notes:write", "skillc:review"] in [entry["scopes"] for entry in listed]
    everything = str(sql(configured, "SELECT * FROM skillc_keys")) + skillc("keys", "list").stdout
    assert not any(key[-20:] in everything for key in made)

    skillc("keys", "revoke", "--user", "ana")
    assert valid() == [False, False, True, True, False]
    skillc("keys", "revoke", made[2])
    skillc("keys", "revoke", next(entry["key_id"] for entry in listed if entry["user_id"] == "cem"))
    assert not any(valid())
    assert made[0][:-1] not in skillc("keys", "revoke", made[0][:-1], expect=1).output
    skillc("keys", "revoke", expect=2)
    for wrong in (
        ["--scope", "a,b"],
        ["--scope", "a:"],
        ["--scope", "a", "--expires", "2020-01-01"],
    ):
        skillc("keys", "create", "ana", *wrong, expect=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rate-limit", "0/hour"], "such as 100/minute"),
        (["--rate-limit", "5/week"], "such as 100/minute"),
        (["--claim", "tenant"], "NAME=VALUE"),
        (["--claim", "=acme"], "NAME=VALUE"),
        (["--claim", "a=1", "--claim", "a=2"], "given twice"),
    ],
)
def test_a_bad_limit_or_claim_makes_no_key(skillc, flags, message):
    refused = skillc("keys", "create", "ada", "--scope", "notes", *flags, expect=2)
    assert (message in refused.stderr, refused.stdout) == (True, "")


def write(url, *records):
    async def work():
        log = open_log(url, seconds=60)
        await asyncio.gather(*map(log.write, records))
        await log.aclose()

    asyncio.run(work())


def test_logs_filters_and_prunes(skillc, configured):
    def found(*flags):
        lines = skillc("logs", "--format", "json", *flags).stdout.splitlines()
        return "".join(json.loads(line)["call_id"] for line in lines)

    assert found() == ""
    now = time.time()
    write(
        configured,
        CallRecord("a", now - 100 * DAY, "ana", "notes", 1, operation="add", status=201),
        CallRecord("b", now - 2 * DAY, "ben\x1b\u2028", "notes", 2, status=500, read_only=True),
        CallRecord("c", now - 60, "ana", "mail", 1, status=503, error={"code": "unavailable"}),
        CallRecord("d", now),
    )
    for flags, expected in {
        "": "abcd",
        "--skill notes": "ab",
        "--skill notes --version 2": "b",
        "--operation add": "a",
        "--user ana": "ac",
        "--status 500": "b",
        "--status 5xx": "bc",
        "--status unfinished": "d",
        "--failures": "bcd",
        "--operation Add": "a",
        f"--since 1h --until {time.strftime('%F', time.gmtime(now))}": "cd",
        "--call c": "c",
        "--staging": "b",
        "--since 3d --until 1h": "b",
        "--since 2020-01-01T10:00+02:00 --limit 2": "cd",
    }.items():
        assert found(*flags.split()) == expected, flags
    table = skillc("logs").stdout
    assert (len(table.splitlines()), "\x1b" in table, "unavailable" in table) == (5, False, True)
    assert json.loads(skillc("logs", "--call", "c").stdout)["status"] == 503
    for wrong in ("--status 6xx", "--since yesterday", "--until 9999999999d"):
        assert wrong.split()[0] in skillc("logs", *wrong.split(), expect=2).stderr

    skillc("logs", "--user", "ana", "prune", "--before", "1d", expect=2)
    assert "would delete 2" in skillc("logs", "prune", "--before", "1d", "--dry-run").stdout
    assert "deleted 1" in skillc("logs", "prune", "--before", "90d").stdout
    assert found() == "bcd"


def test_logs_follows_new_calls_and_their_endings(configured):
    write(configured, CallRecord("old", time.time(), skill_id="notes", status=200))
    command = [*SKILLC, "logs", "--follow", "--skill", "notes", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:

        def next_line():
            record = json.loads(process.stdout.readline())
            return record["call_id"], record["status"]

        try:
            assert next_line() == ("old", 200)
            for code in (None, 504):
                slow = CallRecord("slow", time.time() - DAY, skill_id="notes", status=code)
                write(configured, CallRecord("other", time.time(), skill_id="mail"), slow)
                assert next_line() == ("slow", code)
        finally:
            process.terminate()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:SECRET@127.0.0.1:{port}/postgres",
        "postgresql://user@127.0.0.1:{port}/postgres?password=SECRET",
        "postgresql://user:a@SECRET@127.0.0.1:{port}/postgres",
        "postgresql://user:SECRET/SECRET@127.0.0.1:{port}/postgres",
        "postgresql://user:%zzSECRET@127.0.0.1:{port}/postgres",
        "mysql://user:SECRET@127.0.0.1:{port}/postgres",
    ],
)
def test_a_bad_url_is_an_error_without_its_password(skillc, postgres, monkeypatch, url):
    monkeypatch.setenv("SKILLC_DATABASE_URL", url.format(port=postgres.port))
    assert "SECRET" not in skillc("status", expect=2).output


def test_without_a_project_or_a_url_and_with_a_file_that_is_no_database(skillc, workspace):
    workspace.write(".skillc/registry.db", "not a database, and long enough to show it" * 9)
    assert "registry.db" in skillc("status", expect=2).stderr
    (workspace.root / "pyproject.toml").unlink()
    assert "SKILLC_DATABASE_URL is not set" in skillc("status", expect=2).stderr
