import asyncio
import json
import random
import signal
import subprocess
import sys
import time

import pytest

from skillc.core.formats.registry import migration_sql, registry_sql
from skillc.registry import chain, keys
from skillc.registry.location import connect, opened
from skillc.registry.log import calls, open_log
from skillc.registry.log.appender import Appender
from skillc.registry.releases import versions
from skillc.registry.verify import verify
from skillc.runtime.audit.records import Action, CallRecord
from skillc.runtime.db import is_postgres
from support.keys import new_key, signers_file, ssh_keygen
from support.registries import plain_connection, sql, stock, tamper, without_triggers

pytestmark = pytest.mark.slow


DAY = 86_400
ODD = '\x01\x1f\x7f\b\f\n\t"\\/ é 😀 \u2028 %s ?'


def write_calls(url, names, age=0, skill="notes"):
    """One writer. Calls arrive two at a time, and every third one writes."""

    async def call(log, index, name):
        record = CallRecord(name, time.time() - age, ODD, skill, 1, "hash", "add", {ODD: 1.5})
        record.key_id, record.subjects = "key", [f"person-{index % 2}"]
        for _ in range(0 if index % 3 else 2):
            record.actions.append(action := Action("query", "add", writes=True))
            await log.write(record)
            action.outcome, action.duration_ms = "ok", 0.1
        record.status, record.duration_ms, record.output = 200, 1.001, {"b": 1e30, "a": None}
        await log.write(record)

    async def work():
        log, numbered = open_log(url, seconds=60), list(enumerate(names))
        for start in range(0, len(names), 2):
            await asyncio.gather(*(call(log, *pair) for pair in numbered[start : start + 2]))
        await log.aclose()

    asyncio.run(work())


def findings(url):
    with opened(url) as db:
        return [finding.message for finding in verify(db).findings]


def fill_format_1(url, count):
    dialect = "postgres" if is_postgres(url) else "sqlite"
    with plain_connection(url) as plain:
        (plain.execute if is_postgres(url) else plain.executescript)(migration_sql(1, dialect))
        mark, document = ("%s", "CAST(%s AS jsonb)") if is_postgres(url) else ("?", "?")
        plain.execute(
            "INSERT INTO skillc_calls "
            "(call_id, time, user_id, skill_id, status, duration_ms, read_only, input, actions) "
            f"WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) "
            f"SELECT 'old-' || i, '2020-01-02T03:04:05.060Z', {mark}, 'notes', "
            f"nullif(i, 2), i / 1000.0, i = 3, {document}, '[]' FROM n",
            (ODD, json.dumps({ODD: [1.10, None]})),
        )
        plain.execute("INSERT INTO skills VALUES ('old', 1, '{}', 'hash', false)")


def other_value(column, value):
    if column in ("time", "logged_at"):
        return "2001-02-03T04:05:06.007Z"
    if column == "read_only":
        return not value
    if column in ("number", "id"):
        return value + 10_000
    if column in ("version", "status", "duration_us", "call_count"):
        return (value or 0) + 1
    return '{"forged": 1}' if column in chain.JSON_COLUMNS else f"{value or ''}x"


def random_edit(db, chance):
    """Makes one edit. Returns what it was, and the text that a finding must hold."""
    table = chance.choice(["skillc_log"] * 3 + ["skillc_history", "skillc_commits"])
    key = ["id"] if table == "skillc_history" else ["writer", "number"]
    rows = db.rows(f"SELECT * FROM {table} ORDER BY {', '.join(key)}")
    row, other = chance.sample(rows, 2)
    where, kind = " AND ".join(f"{name} = ?" for name in key), chance.choice("eeerao")
    override = "OVERRIDING SYSTEM VALUE" if db.connection.dialect == "postgres" else ""

    def delete(old):
        db.rows(f"DELETE FROM {table} WHERE {where}", *(old[name] for name in key))

    def insert(new):
        new |= {"read_only": bool(new["read_only"])} if "read_only" in new else {}
        marks = ", ".join("?" * len(new))
        db.rows(
            f"INSERT INTO {table} ({', '.join(new)}) {override} VALUES ({marks})", *new.values()
        )

    named = row.get("call_id") or row.get("event") or ""
    if kind == "e":
        column = chance.choice(list(row))
        delete(row)
        insert(row | {column: other_value(column, row[column])})
        return (table, column, row), named
    if kind == "r":
        delete(row)
        return (table, "removed", row), "link" if row.get("part") == "subject" else named
    if kind == "a":
        insert(row | {key[-1]: chance.choice([-5, 10_000])})
        return (table, "added", row), named
    delete(row)
    delete(other)
    insert(row | {name: other[name] for name in key})
    insert(other | {name: row[name] for name in key})
    return (table, "reordered", row), named


def test_each_random_edit_is_found_and_named(url, monkeypatch, tmp_path):
    fill_format_1(url, 5)
    stock(url)
    with opened(url) as db:
        versions.activate(db, "notes", 2, "operator", ODD)
        keys.revoke(db, key=keys.create(db, "agent", ["notes"], actor="ana"), actor="ben")
    write_calls(url, [f"plain-{n}" for n in range(6)])
    monkeypatch.setenv("SKILLC_LOG_KEY", str(new_key(tmp_path / "key")))
    write_calls(url, [f"signed-{n}" for n in range(6)])
    chance = random.Random(18)
    with without_triggers(url) as db:
        for _ in range(200):
            db.rows("SAVEPOINT edit")
            edit, named = random_edit(db, chance)
            assert any(named in finding.message for finding in verify(db).findings), edit
            db.rows("ROLLBACK TO edit")
        result = verify(db)
    assert (result.problems, result.records, result.writers, result.signed_writers) == (0, 17, 3, 1)


def test_the_view_and_the_command_agree_and_a_call_s_entries_grow_linearly(url):
    write_calls(url, ["done"])

    async def crash():
        log, record = open_log(url, seconds=60), CallRecord("crashed", time.time(), input={"a": 1})
        for number in range(12):
            record.actions.append(action := Action("query", f"add{number}", writes=True))
            await log.write(record)
            action.outcome, action.duration_ms = "ok", 1.5
        await log.write(CallRecord("refused", time.time(), status=503, call_count=40))
        await log.aclose()

    asyncio.run(crash())
    with opened(url) as db:
        read = list(calls.read(db, calls.Filter()))
        viewed = db.rows("SELECT * FROM skillc_calls ORDER BY time, call_id")
        steps = db.rows("SELECT actions FROM skillc_log WHERE call_id = 'crashed' ORDER BY number")
        assert calls.count_by_status(db, calls.Filter()) == {None: 1, 200: 1, 503: 40}
    for record, row in zip(read, viewed, strict=True):
        row |= {name: row[name] and json.loads(row[name]) for name in chain.JSON_COLUMNS}
        del row["logged_at"], row["output"], record["output"]
        assert row == record
    outcomes = [(action["name"], action["outcome"]) for action in read[1]["actions"]]
    assert outcomes == [*((f"add{n}", "ok") for n in range(11)), ("add11", "started")]
    assert [len(json.loads(step["actions"])) for step in steps] == [1] + [2] * 11


def test_a_batch_that_is_sent_again_is_stored_once(postgres_url):
    appender, batch = Appender(None), {"a": (CallRecord("a", time.time(), status=200), True)}
    with opened(postgres_url) as db:
        appender.append(db, batch)
        appender.append(db, batch)
        appender.append(db, {"b": (CallRecord("b", time.time(), status=200), True)})
        assert (verify(db).problems, verify(db).records) == (0, 2)


def rehash(url, writer):
    """What an owner who has read the source would do after an edit."""
    tamper(url, f"DELETE FROM skillc_commits WHERE writer = '{writer}'")
    with opened(url) as db, db.transaction():
        chain.seal_stored(db, writer, chain.stored_entries(db, writer))


@pytest.fixture
def signed(configured, monkeypatch, tmp_path):
    """A registry with old records and a signed writer, whose id this returns."""
    fill_format_1(configured, 3)
    stock(configured)
    key = new_key(tmp_path / "key")
    signers_file(tmp_path / "signers", {'gateway namespaces="skillc-log"': key})
    monkeypatch.setenv("SKILLC_LOG_KEY", key.read_text())
    write_calls(configured, list("abcd"))
    return sql(configured, "SELECT writer FROM skillc_log WHERE call_id = 'a'")[0][0]


@pytest.mark.parametrize(
    ("edit", "writer", "message"),
    [
        ("UPDATE skillc_log SET status = 404 WHERE call_id = 'b'", None, "did not sign"),
        ("DELETE FROM skillc_log WHERE call_id = 'old-1'", "format-1", "format 1 differ"),
        ("UPDATE skillc_history SET actor = 'eve'", "history", "the history was"),
    ],
)
def test_signatures_hold_against_recomputed_hashes(
    skillc, configured, signed, edit, writer, message
):
    skillc("logs", "verify", "--signers", "signers")
    tamper(configured, edit)
    rehash(configured, writer or signed)
    assert message in skillc("logs", "verify", "--signers", "signers", expect=1).stdout


def test_only_listed_keys_count_and_openssh_agrees(
    skillc, configured, signed, tmp_path, monkeypatch
):
    [(digest, signature), *_] = sql(
        configured, f"SELECT hash, signature FROM skillc_commits WHERE writer = '{signed}'"
    )
    (tmp_path / "signature").write_text(signature)
    flags = ["-f", "signers", "-I", "gateway", "-n", "skillc-log", "-s", "signature"]
    assert "Good" in ssh_keygen("-Y", "verify", *flags, input=digest)

    monkeypatch.setenv("SKILLC_LOG_KEY", str(new_key(tmp_path / "other")))
    write_calls(configured, ["forged"])
    skillc("logs", "verify")
    shown = skillc("logs", "verify", "--signers", "signers", expect=1).stdout
    assert "call forged) is signed by SHA256:" in shown


def test_unsigned_writers_pass_only_as_they_were_accepted(skillc, configured, tmp_path):
    def verified(*flags, expect):
        return skillc("logs", "verify", "--signers", "signers", *flags, expect=expect).stdout

    signers_file(tmp_path / "signers", {"gateway": new_key(tmp_path / "key")})
    fill_format_1(configured, 1)
    assert "no listed key has signed for the records of format 1" in verified(expect=1)
    write_calls(configured, ["early"])
    (tmp_path / "heads").write_text(skillc("logs", "checkpoint").stdout)
    verified("--accept-unsigned", "heads", expect=0)
    assert "did not sign" in verified("--checkpoint", "heads", expect=1)
    write_calls(configured, ["forged"])
    assert "1 problem" in verified("--accept-unsigned", "heads", expect=1)


def test_a_checkpoint_finds_a_cut_off_end_and_a_missing_writer(
    skillc, configured, signed, tmp_path
):
    (tmp_path / "heads").write_text(skillc("logs", "checkpoint").stdout, encoding="utf-16")
    write_calls(configured, ["later"])
    skillc("logs", "verify", "--checkpoint", "heads")
    [(last,)] = sql(configured, f"SELECT max(number) FROM skillc_commits WHERE writer = '{signed}'")
    for start, message in ((last, "was cut off"), (0, "is missing")):
        for table in ("skillc_log", "skillc_commits"):
            sql(configured, f"DELETE FROM {table} WHERE writer = '{signed}' AND number >= {start}")
        skillc("logs", "verify", "--signers", "signers")
        shown = skillc("logs", "verify", "--checkpoint", "heads", "--format", "json", expect=1)
        [finding] = json.loads(shown.stdout)["findings"]
        assert f"writer {signed} {message}" in finding["message"]
    assert "not from" in skillc("logs", "verify", "--checkpoint", "signers", expect=2).stderr


def test_a_pruned_log_verifies_and_still_shows_other_removals(skillc, configured, signed, tmp_path):
    (tmp_path / "heads").write_text(skillc("logs", "checkpoint").stdout)
    flags = ("--signers", "signers", "--checkpoint", "heads")
    write_calls(configured, ["mail-1", "mail-2"], age=9 * DAY, skill="mail")
    write_calls(configured, ["notes-1", "notes-2"], age=9 * DAY)
    assert "deleted 2" in skillc("logs", "prune", "--before", "5d", "--skill", "mail").stdout
    assert "calls of mail before" in skillc("logs", "verify", *flags).stdout
    with without_triggers(configured) as db:
        db.rows("DELETE FROM skillc_log WHERE call_id IN ('notes-2', 'b') AND part = 'end'")
        assert {finding.call_id for finding in verify(db).findings} == {"notes-2", "b"}

    assert "deleted 9" in skillc("logs", "prune", "--before", "2099-01-01", "--by", "ana").stdout
    per_writer = "SELECT count(*) FROM skillc_commits WHERE writer <> 'history' GROUP BY writer"
    assert set(sql(configured, per_writer)) == {(1,)}
    write_calls(configured, list("wxyz"))
    assert "pruned by ana" in skillc("logs", "verify", *flags).stdout
    [(writer,)] = sql(configured, "SELECT DISTINCT writer FROM skillc_log")
    [(second,)] = sql(
        configured,
        f"SELECT min(number) FROM skillc_commits WHERE writer = '{writer}' AND number > 1",
    )
    for table in ("skillc_log", "skillc_commits"):
        sql(configured, f"DELETE FROM {table} WHERE writer = '{writer}' AND number < {second}")
    assert "the entries before commit" in skillc("logs", "verify", expect=1).stdout


def test_a_prune_that_spared_some_records_is_reported(url, monkeypatch):
    write_calls(url, list("ab"), age=DAY)
    monkeypatch.setattr(calls, "_delete", lambda *_: ())
    monkeypatch.setattr("skillc.registry.verify._COMMIT_LAG", -calls.COMMIT_LAG)
    with opened(url) as db:
        calls.prune(db, calls.Filter())
    assert "run it again" in findings(url)[0]


def test_changes_in_sql_are_sealed_later_and_forged_events_never(skillc, configured):
    stock(configured, approved=[1], unapproved=[2])
    skillc("keys", "create", "agent", "--scope", "notes", "--by", "ana")
    sql(configured, "UPDATE skills SET active_flag = (version = 1)")
    sql(configured, "UPDATE skillc_keys SET revoked_at = created_at")
    sql(
        configured,
        "INSERT INTO skillc_approvals (skill_id, version, digest, approved_by) "
        "SELECT skill_id, version, digest, 'ben' FROM skillc_bundles WHERE version = 2",
    )
    assert "not sealed yet: 3 events" in skillc("logs", "verify").stdout
    skillc("logs", "checkpoint")
    assert "not sealed" not in skillc("logs", "verify").stdout
    of_keys = sql(
        configured, "SELECT event, actor FROM skillc_history WHERE skill_id = '' ORDER BY id"
    )
    assert of_keys == [("key_created", "ana"), ("key_revoked", None)]

    forge = "INSERT INTO skillc_history (skill_id, version, event, actor) VALUES ('notes', 2, {})"
    sql(configured, forge.format("'approved', 'eve'"))
    sql(configured, forge.format("'activated', NULL"))
    skillc("disable", "notes")
    added, *others = findings(configured)
    assert added.startswith("the event approved")
    assert "notes version 2 is not active, unlike in the history" in others


def test_changes_to_the_tables_without_their_events_are_found(skillc, configured):
    stock(configured)
    skillc("activate", "notes", 1)
    skillc("keys", "create", "agent", "--scope", "notes", "--expires", "9d", "--claim", "a=b")
    skillc("keys", "revoke", "--user", "agent")
    edits = {
        "UPDATE skills SET active_flag = false": "version 1 is not active",
        "UPDATE skillc_approvals SET approved_by = 'chief'": "version 3 is approved by chief",
        "DELETE FROM skillc_approvals": "version 2 is not approved by reviewer",
        "INSERT INTO skillc_signatures VALUES ('notes', 1, 'approval', 'a', 'k', '', '')": "as a",
        "UPDATE skillc_keys SET revoked_at = NULL": "has the revoked_at None",
        "UPDATE skillc_keys SET scopes = '[]'": "has the scopes []",
        "UPDATE skillc_keys SET key_id = 'new'": "the key new exists",
        "DELETE FROM skillc_keys": "does not exist",
    }
    with without_triggers(configured) as db:
        assert verify(db).problems == 0
        for edit, message in edits.items():
            db.rows("SAVEPOINT edit")
            db.rows(edit)
            assert any(message in finding.message for finding in verify(db).findings), edit
            db.rows("ROLLBACK TO edit")


def test_registry_sql_alone_seals_format_1(empty_supabase):
    fill_format_1(empty_supabase, 2100)
    sql(empty_supabase, registry_sql())
    with opened(empty_supabase) as db:
        result = verify(db)
    assert (result.problems, result.records, result.events) == (0, 2100, 1)


_KILLED_MIDWAY = """
import os, signal, sys
from skillc.registry import location
apply = location._apply
location._apply = lambda *args: (apply(*args), os.kill(os.getpid(), signal.SIGKILL))
location.connect(sys.argv[1])
"""


def test_a_killed_migration_changes_nothing_and_the_next_one_is_whole(url):
    fill_format_1(url, 2100)
    everything = "SELECT * FROM skillc_calls ORDER BY call_id"
    before = sql(url, everything)
    killed = subprocess.run([sys.executable, "-c", _KILLED_MIDWAY, url], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert sql(url, "SELECT format FROM skillc_format") == [(1,)]
    assert sql(url, everything) == before
    connect(url).close()
    assert [row[: len(before[0])] for row in sql(url, everything)] == before
    assert findings(url) == []
