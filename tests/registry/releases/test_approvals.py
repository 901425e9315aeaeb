import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from skillc.checks.release.review import as_text, review
from skillc.core.errors import RefusedError, SkillcError
from skillc.registry import history
from skillc.registry.location import opened
from skillc.registry.log.appender import Appender
from skillc.registry.releases import approvals, versions
from skillc.registry.releases.approvals import Policy
from skillc.registry.signing.signers import AllowedSigners
from skillc.registry.signing.ssh import KeyFile, fingerprint, signer_of
from skillc.registry.verify import verify
from skillc.runtime.audit.records import CallRecord
from support.gateways import Site, write_skill
from support.keys import new_key, signers_file, ssh_keygen
from support.projects import eventually
from support.registries import greeter_handlers, greeter_spec, small_bundle, sql, stock, tamper

pytestmark = pytest.mark.slow


NOW = datetime.now(UTC)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    names = ("dev", "dev2", "ana", "ben", "console", "stranger")
    found = {name: new_key(folder / name, comment=f"{name}@laptop") for name in names}
    listed = {"dev@example.com": "dev", "DEV@example.com,d": "dev2", "ana": "ana", "ben": "ben"}
    listed['*@example.com,!ex@example.com namespaces="skillc-approval"'] = "console"
    signers_file(folder / "approvers", {line: found[name] for line, name in listed.items()})
    return found | {"approvers": folder / "approvers"}


def policy_of(keys, count=""):
    return Policy.configured(
        {"SKILLC_APPROVERS": str(keys["approvers"]), "SKILLC_APPROVALS": count}
    )


def sign_release(db, bundle, key):
    with history.change(db):
        approvals.store(db, approvals.sign(KeyFile(key), "release", bundle, "dev"))


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_openssh_and_skillc_accept_each_other_s_signatures(tmp_path, kind):
    key = KeyFile(path := new_key(tmp_path / "key", kind))
    assert fingerprint(key.public_key) in ssh_keygen("-l", "-f", path)
    (tmp_path / "ours").write_text(key.sign("space", "text é"))
    allowed = signers_file(tmp_path / "allowed", {"ana": path})
    flags = ["-f", allowed, "-I", "ana", "-n", "space", "-s", tmp_path / "ours"]
    assert "Good" in ssh_keygen("-Y", "verify", *flags, input="text é", encoding="utf-8")

    theirs = ssh_keygen("-Y", "sign", "-n", "space", "-f", path, input="text")
    assert signer_of(theirs, "space", "text") == key.public_key
    assert signer_of(theirs, "other", "text") is signer_of(theirs, "space", "other") is None
    assert {signer_of(theirs[:end], "space", "text") for end in range(len(theirs) - 40)} == {None}


def test_a_key_with_a_passphrase_signs_through_ssh_keygen(tmp_path, monkeypatch):
    path = new_key(tmp_path / "key", passphrase="open sesame")
    (tmp_path / "ask").write_text('#!/bin/sh\necho "$ANSWER"\n')
    (tmp_path / "ask").chmod(0o755)
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setenv("SSH_ASKPASS", str(tmp_path / "ask"))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    monkeypatch.setenv("ANSWER", "open sesame")
    key = KeyFile(path)
    assert signer_of(key.sign("space", "text"), "space", "text") == key.public_key
    monkeypatch.setenv("ANSWER", "wrong")
    with pytest.raises(SkillcError, match=r"cannot sign.*passphrase"):
        key.sign("space", "text")


def test_a_passphrase_is_asked_for_on_the_terminal_although_there_is_a_display(tmp_path):
    path = new_key(tmp_path / "key", passphrase="open sesame")
    program = (
        "import os, pathlib, sys; from skillc.registry.signing.ssh import KeyFile;"
        "os.login_tty(os.dup(0)); key = pathlib.Path(sys.argv[1]);"
        "key.with_suffix('.sig').write_text(KeyFile(key).sign('space', 'text'))"
    )
    environ = {"PATH": os.environ["PATH"], "DISPLAY": ":0", "SSH_ASKPASS": str(tmp_path / "none")}
    keyboard, terminal = os.openpty()
    with (
        subprocess.Popen([sys.executable, "-c", program, path], stdin=terminal, env=environ) as run,
        os.fdopen(keyboard, "r+b", buffering=0) as screen,
    ):
        os.close(terminal)
        shown = b""
        while b"Enter passphrase" not in shown:
            shown += screen.read(1000)  # It raises OSError if the program ends without asking.
        screen.write(b"open sesame\n")
        assert run.wait(30) == 0
    signature = path.with_suffix(".sig").read_text()
    assert signer_of(signature, "space", "text") == KeyFile(path).public_key


@pytest.mark.parametrize(
    ("start", "claimed", "names"),
    [
        ("ana,a", "Chief Compliance Officer", ["ana", "a"]),
        ('"Ana B"', None, ["Ana B"]),
        ("*@example.com", "kim@example.com", ["kim@example.com"]),
        ("*@example.com", "kim@example.org", []),
        ("*@example.com,!kim@*", "kim@example.com", []),
        ('ana namespaces="git"', "ana", []),
        ('ana NAMESPACES="git,skillc-*",valid-after="20200101"', "ana", ["ana"]),
        ('ana valid-before="202001011200Z"', "ana", []),
        ("ana cert-authority", "ana", []),
    ],
)
def test_the_allowed_signers_format(keys, tmp_path, start, claimed, names):
    text = signers_file(tmp_path / "file", {start: keys["ana"], "ben": keys["ben"]}).read_text()
    (tmp_path / "file").write_text(f"# people\n\n{text}", "utf-8-sig", newline="\r\n")
    signers, key = AllowedSigners(tmp_path / "file"), KeyFile(keys["ana"])
    assert signers.names(key.public_key, "skillc-approval", NOW, claimed) == names


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_signers_in_another_encoding_are_refused_and_not_renamed(keys, tmp_path, encoding):
    path = signers_file(tmp_path / "file", {"ana": keys["ana"]})
    path.write_text(path.read_text().replace("ana ", "jörg ", 1), encoding)
    with pytest.raises(SkillcError, match="save it as UTF-8"):
        AllowedSigners(path)


@pytest.mark.parametrize(
    ("text", "count", "message"),
    [
        ("{key}", "", ":1: expected a name"),
        ("#\nana ssh-ed25519 AAAA", "", ":2: this is not a whole"),
        ("ana valid-after=soon {key}", "", "is not a time"),
        ("# nobody", "", "lists no"),
        ("ana {key}", "0", "from 1 to 999"),
    ],
)
def test_bad_settings_are_named(keys, tmp_path, text, count, message):
    (tmp_path / "file").write_text(text.format(key=keys["ana"].with_suffix(".pub").read_text()))
    with pytest.raises(SkillcError, match=message):
        policy_of({"approvers": tmp_path / "file"}, count)


@pytest.mark.parametrize(
    ("releaser", "approvers", "counted"),
    [
        ("dev", ["ana:x", "ben:x"], ["ana", "ben"]),
        ("dev", ["ana:ana", "ana:ben"], ["ana"]),
        ("dev", ["stranger:ana", "dev:ana", "dev2:d", "console:dev@example.com"], []),
        ("dev", ["console:kim@example.com", "console:ex@example.com"], ["kim@example.com"]),
        ("ana", ["dev:x", "dev2:x", "console:Dev@example.com"], ["dev@example.com"]),
    ],
)
def test_only_other_listed_people_count_and_each_once(keys, releaser, approvers, counted):
    signed = [approvals.sign(KeyFile(keys[releaser]), "release", small_bundle(), "x")]
    for key, person in (text.split(":") for text in approvers):
        signed.append(approvals.sign(KeyFile(keys[key]), "approval", small_bundle(), person))
    assert policy_of(keys).approvers(signed) == counted
    assert (policy_of(keys, "2").refusal(signed) is None) == (len(counted) == 2)


def test_the_owner_cannot_move_or_forge_a_signature(url, keys):
    stock(url)
    policy, first = policy_of(keys), small_bundle(1)

    def refusal(bundle):
        with opened(url) as db:
            return approvals.refusal(db, "notes", bundle.version, bundle.digest, policy)

    with opened(url) as db:
        sign_release(db, first, keys["dev"])
        sign_release(db, small_bundle(2), keys["dev"])
        sign_release(db, small_bundle(3), keys["stranger"])
        for version in (1, 3):
            approvals.approve(db, small_bundle(version), "ana", key=KeyFile(keys["ana"]))
        with pytest.raises(RefusedError, match="someone else must approve"):
            approvals.approve(db, first, "d", key=KeyFile(keys["dev2"]), policy=policy)
    assert refusal(first) is None
    assert "not signed" in refusal(small_bundle(1, code="ANSWER = 0\n"))
    assert "does not list" in refusal(small_bundle(3))
    moved = "UPDATE skillc_signatures SET {} WHERE action = 'approval' AND version = {}"
    tamper(url, moved.format("version = 2", 1))
    assert "0 signed approvals" in refusal(small_bundle(2))
    digests = f"replace(statement, '{first.digest}', '{small_bundle(2).digest}')"
    rewritten = f"""replace({digests}, '"version":1', '"version":2')"""
    tamper(url, moved.format(f"statement = {rewritten}", 2))
    assert "0 signed approvals" in refusal(small_bundle(2))


def test_approving_and_withdrawing(skillc, configured, keys, monkeypatch):
    stock(configured, approved=[], unapproved=[1])
    with opened(configured) as db:
        sign_release(db, small_bundle(), keys["dev"])

    def approve(*flags, expect=0):
        return skillc("approve", "notes", 1, *flags, expect=expect).output

    assert "--key FILE signs" in approve(expect=2)
    assert "someone else" in approve("--key", keys["dev"], "--by", "Chief Officer", expect=1)
    assert "OpenSSH's format" in approve("--key", keys["approvers"], expect=2)
    assert "approved by ben@laptop" in approve("--key", keys["ben"])
    approve("--by", "cem")
    assert "ben@laptop (signed), cem (unsigned)" in skillc("status").stdout
    skillc("activate", "notes", 1)

    monkeypatch.setenv("SKILLC_APPROVERS", str(keys["approvers"]))
    monkeypatch.setenv("SKILLC_APPROVALS", "2")
    assert "version 1 is not served: it has 1 signed approval" in skillc("status").stdout
    assert "does not list" in approve("--key", keys["stranger"], expect=1)
    assert "approved by ana" in approve("--key", keys["ana"], "--by", "Chief Officer")
    assert "not served" not in skillc("status").stdout

    assert "give its key" in approve("--withdraw", "--by", "ana", expect=1)
    assert "has no approval" in approve("--withdraw", "--key", keys["dev"], expect=1)
    for flags in (["--key", keys["ana"]], ["--key", keys["ben"]], ["--by", "cem"]):
        approve("--withdraw", "--note", "wrong VAT", *flags)
    assert sql(configured, "SELECT action FROM skillc_signatures") == [("release",)]
    assert "active, unapproved" in skillc("status").stdout
    skillc("disable", "notes")
    assert "not approved" in skillc("rollback", "notes", expect=1).stderr
    approve("--key", keys["ana"])
    assert "needs 2" in skillc("rollback", "notes", expect=1).stderr
    approve("--key", keys["ben"])
    skillc("rollback", "notes")
    with opened(configured) as db:
        assert verify(db).problems == 0


@pytest.mark.parametrize(
    ("statuses", "message"),
    [
        ([200, 500, None], "FAILED: 2 of 3 staging calls got a server error or no answer"),
        ([422, 404], "FAILED: none of 2 staging calls succeeded"),
    ],
)
def test_the_review_says_that_staging_calls_failed(tmp_path, statuses, message):
    stock(url := f"sqlite:///{tmp_path}/registry.db")
    facts = {"skill_id": "notes", "version": 1, "read_only": True}
    batch = {str(s): (CallRecord(str(s), 0, status=s, **facts), bool(s)) for s in statuses}
    with opened(url) as db:
        Appender(None).append(db, batch)
        assert message in as_text(review(db, "notes", 1), generated=False)


def test_a_gateway_serves_only_while_the_approvals_hold(workspace, keys):
    site = Site(workspace)
    site.env["SKILLC_APPROVERS"] = str(keys["approvers"])
    bundles = []
    for version in (1, 2):
        write_skill(
            workspace,
            "echo",
            f"async def run(request, ctx):\n    return {version}\n",
            version=version,
        )
        bundles.append(site.release("echo", approve=True))
    site.activate("echo", 1)
    ana = KeyFile(keys["ana"])
    with site.gateway(site.key("echo", "skillc:review")) as client, site.database() as db:

        def answer(prefix="skills/echo"):
            return client.post(f"/{prefix}/run", json=0).json()

        def reported():
            return db.value("SELECT skills FROM skillc_gateways")

        assert answer()["code"] == "unavailable"
        assert answer("staging/echo/1")["code"] == "unavailable"
        sign_release(db, bundles[0], keys["dev"])
        assert answer("staging/echo/1") == 1
        eventually(lambda: "0 signed approvals" in reported())
        approvals.approve(db, bundles[0], "ana", key=ana)
        eventually(lambda: answer() == 1)

        versions.activate(db, "echo", 2, "owner")
        eventually(lambda: "release is not signed" in reported())
        assert answer() == 1
        approvals.withdraw(db, "echo", 1, None, key=ana)
        eventually(lambda: answer() != 1)
        assert answer()["code"] == "unavailable"


def test_release_signs_and_stores_its_check(workspace, skillc, keys, monkeypatch):
    for slow in ("types", "fuzz"):
        monkeypatch.setattr(f"skillc.checks.check.Stages.{slow}", lambda stages: stages.lint())
    workspace.write("pyproject.toml", '[tool.skillc.scan]\nsemgrep = "absent"\n')
    spec = greeter_spec()
    spec["paths"]["/greetings"]["x-lint-ignore"] = {"operation-description": "it is plain"}
    workspace.spec("greeter", spec)
    workspace.handlers("greeter", greeter_handlers("Hello"))
    skillc("generate")
    url = f"sqlite:///{workspace.root}/.skillc/registry.db"

    def shown(*flags):
        return skillc("approve", "greeter", 1, "--dry-run", *flags).stdout

    with monkeypatch.context() as broken:
        broken.setattr("skillc.checks.check.Stages.fuzz", lambda _: 1 / 0)
        assert "nothing was released" in skillc("release", "greeter", "--check", expect=1).stderr
    assert not list(workspace.root.glob("migrations/*"))
    skillc("release", "greeter")
    assert "NO REPORT: this version was released without --check" in shown()
    assert "release not signed" in shown()
    assert "operation-description at /paths/~1greetings:" in shown()

    skillc("release", "greeter", "--check", "--key", keys["dev"])
    assert "release signed as dev@laptop, key SHA256:" in shown()
    assert "lint: passed; 1 spec" in shown()
    assert json.loads(shown("--format", "json"))["check"]["is_signed"]
    tamper(url, "UPDATE skillc_checks SET report = replace(report, '1 spec', '2 specs')")
    assert "NO REPORT: the stored one was changed" in shown()
