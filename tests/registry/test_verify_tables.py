"""`verify` finds changes to what was released and approved, and survives any damaged value."""

import asyncio
import time

import pytest

from skillc.checks.release.report import as_html, build
from skillc.core.jsonvalue import dumps, loads
from skillc.registry import history, keys
from skillc.registry.location import opened
from skillc.registry.log import open_log
from skillc.registry.releases import approvals, checks, versions
from skillc.registry.signing.ssh import KeyFile
from skillc.registry.verify import verify
from skillc.runtime.audit.records import Action, CallRecord
from skillc.runtime.db import is_postgres
from support.keys import new_key
from support.registries import small_bundle, sql, stock, without_triggers

pytestmark = pytest.mark.slow


EARLIER = "'2020-01-01T00:00:00.000Z'"


@pytest.fixture
def filled(url, tmp_path):
    """Version 1 is active, 2 is signed and checked, 3 is rejected, and 4 has only its row."""
    stock(url, approved=(1, 2), unapproved=(3,))
    sql(url, "INSERT INTO skills VALUES ('notes', 4, '{}', 'hash', false)")
    with opened(url) as db:
        bundle = small_bundle(2)
        approvals.approve(db, bundle, "ana", key=KeyFile(new_key(tmp_path / "key")))
        with history.change(db, "releaser"):
            checks.store(db, bundle, checks.CheckReport("passed", [], []), "releaser")
        approvals.reject(db, "notes", 3, "ana", "wrong")
        versions.activate(db, "notes", 1, "operator")
        keys.create(db, "agent", ["notes"])
    log = open_log(url, seconds=60)
    for name, status in (("done", 200), ("running", None)):
        actions = [Action("query", "add", True, outcome="ok")]
        record = CallRecord(name, time.time(), "agent", "notes", 1, status=status, actions=actions)
        asyncio.run(log.write(record))
    asyncio.run(log.aclose())
    return url


def after(db, *edits, read=verify):
    db.rows("SAVEPOINT edit")
    for edit in edits:
        db.rows(*edit) if isinstance(edit, tuple) else db.rows(edit)
    result = read(db)
    db.rows("ROLLBACK TO edit")
    return result


def test_each_change_to_a_version_is_one_named_problem(filled):
    a_moment_before = (
        "approved_at - interval '2 ms'"
        if is_postgres(filled)
        else "strftime('%Y-%m-%dT%H:%M:%fZ', approved_at, '-0.002 seconds')"
    )
    edits = [
        (2, "UPDATE skills SET code_hash = 'other'", "another code_hash"),
        (4, "UPDATE skills SET code_hash = 'other'", "another code_hash"),
        (2, "UPDATE skills SET schema = '[]'", "another schema"),
        (4, "UPDATE skills SET schema = '[]'", "another schema"),
        (4, "DELETE FROM skills", "not in the table skills"),
        (3, "DELETE FROM skillc_bundles", "not stored with a bundle"),
        (2, "UPDATE skillc_bundles SET content = 'x'", "the bundle was changed"),
        (2, "UPDATE skillc_bundles SET digest = 'x'", "another digest"),
        (1, "UPDATE skillc_approvals SET digest = 'x'", "by reviewer with another digest"),
        (1, f"UPDATE skillc_approvals SET approved_at = {a_moment_before}", "another approved_at"),
        (2, "UPDATE skillc_signatures SET signature = signature || ' '", "another signature"),
        (2, "UPDATE skillc_signatures SET statement = '{}'", "another signature"),
        (2, "UPDATE skillc_checks SET report = '{}'", "another report"),
        (2, "DELETE FROM skillc_checks", "is not checked"),
    ]
    with without_triggers(filled) as db:
        assert verify(db).findings == []
        for version, edit, words in edits:
            [found] = after(db, f"{edit} WHERE version = {version}").findings
            assert found.message.startswith(f"notes version {version}"), edit
            assert words in found.message
        [found] = after(db, "UPDATE skillc_keys SET key_hash = 'other'").findings
        assert "has the hash_prefix other" in found.message


def test_a_replaced_version_is_found_though_every_table_agrees_with_it(filled):
    other = small_bundle(1, code="ANSWER = 41\n")
    with without_triggers(filled) as db:
        result = after(
            db,
            ("UPDATE skills SET code_hash = ? WHERE version = 1", other.code_hash),
            ("UPDATE skillc_bundles SET content = ? WHERE version = 1", other.content),
            ("UPDATE skillc_bundles SET digest = ? WHERE version = 1", other.digest),
            ("UPDATE skillc_approvals SET digest = ? WHERE version = 1", other.digest),
        )
    assert [found.message[:15] for found in result.findings] == ["notes version 1"] * 3


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("damage", "end"), [("CAST(x'ff' AS TEXT)", "min"), ("x'ff'", "max")])
def test_no_damaged_value_ends_verification_or_the_report(filled, damage, end):
    def report(db):
        found = build(db, verify(db))
        assert found["verification"]["findings"][0]["message"][:5] in as_html(found)
        return loads(dumps(found))["verification"]["problems"]

    tables = ("log", "commits", "history", "keys", "bundles", "approvals", "signatures", "checks")
    with without_triggers(filled) as db:
        db.rows("PRAGMA ignore_check_constraints = ON")
        for table in ("skills", *(f"skillc_{name}" for name in tables)):
            for row in db.rows(f"SELECT name FROM pragma_table_info('{table}') WHERE name <> 'id'"):
                if row["name"] not in ("checked_at", "active_flag"):
                    where = f"rowid = (SELECT {end}(rowid) FROM {table})"
                    edit = f"UPDATE {table} SET {row['name']} = {damage} WHERE {where}"
                    assert after(db, edit, read=report), edit
