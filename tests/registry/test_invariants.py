"""What the database itself enforces, tried with a plain SQL client."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillc.registry.location import opened
from skillc.registry.releases import versions
from skillc.runtime.db import is_postgres
from support.registries import SQL_ERRORS, active, plain_connection, sql, stock, switches

ROW = "INSERT INTO skills (skill_id, version, schema, code_hash, active_flag) VALUES "


def refused(url, statement, words=None):
    with pytest.raises(SQL_ERRORS, match=words):
        sql(url, statement)


def test_setting_the_flag_is_a_clean_switch_in_either_form(url):
    stock(url)
    expected, before = [], None
    for form in ("= (version = {}) WHERE skill_id = 'notes'", "= true WHERE version = {}"):
        for version in (2, 1, 3, 3, 1):
            sql(url, f"UPDATE skills SET active_flag {form.format(version)}")
            assert active(url) == [version]
            if version != before:
                expected += [("deactivated", before)] * bool(before) + [("activated", version)]
            before = version
    sql(url, "UPDATE skills SET active_flag = false")
    assert switches(url) == [*expected, ("deactivated", 1)]


def test_a_table_editor_may_write_every_column_back(url):
    stock(url)
    for version in (1, 2):
        sql(
            url,
            "UPDATE skills SET skill_id = skill_id, version = version, schema = schema, "
            f"code_hash = code_hash, active_flag = true WHERE version = {version}",
        )
    assert active(url) == [2]


def test_two_versions_are_never_active(url):
    stock(url)
    if is_postgres(url):
        refused(url, "UPDATE skills SET active_flag = true", "only one version of notes")
        assert active(url) == []
    else:
        sql(url, "UPDATE skills SET active_flag = true")
        assert len(active(url)) == 1


def test_activation_needs_a_bundle_and_an_approval_of_that_bundle(url):
    stock(url, approved=[1], unapproved=[2])
    sql(url, "UPDATE skills SET active_flag = (version = 1)")
    sql(url, f"{ROW} ('notes', 3, '{{}}', 'hash', false)")
    refused(url, "UPDATE skills SET active_flag = (version = 2)", "not approved")
    refused(url, "UPDATE skills SET active_flag = true WHERE version = 3", "no bundle")
    refused(url, f"{ROW} ('notes', 4, '{{}}', 'hash', true)", "no bundle|inserted inactive")
    refused(
        url,
        "INSERT INTO skillc_approvals (skill_id, version, digest, approved_by) "
        "SELECT skill_id, 2, digest, 'reviewer' FROM skillc_bundles WHERE version = 1",
        "not for the stored bundle",
    )
    assert active(url) == [1]
    assert switches(url) == [("activated", 1)]


def test_what_is_released_stays(url):
    stock(url)
    tables = ("skills", "skillc_bundles", "skillc_approvals", "skillc_history")
    before = [sql(url, f"SELECT * FROM {table}") for table in tables]
    for change in ("skill_id = 'other'", "version = 9", "schema = '{}'", "code_hash = 'x'"):
        refused(url, f"UPDATE skills SET {change} WHERE version = 1", "only its active_flag")
    for table in tables:
        refused(url, f"DELETE FROM {table}", "never changed or deleted")
    for table in tables[1:]:
        refused(url, f"UPDATE {table} SET version = version", "never changed or deleted")
    refused(url, "UPDATE skills SET active_flag = NULL")
    refused(url, f"{ROW} ('notes', 1, '{{}}', 'other', false)")
    if is_postgres(url):
        for table in tables:
            refused(url, f"TRUNCATE {table} CASCADE", "never changed or deleted")
    else:
        refused(url, "UPDATE skills SET active_flag = 'true'", "true or false")
        refused(url, "REPLACE INTO skills VALUES ('notes', 1, '{}', 'other', 0)", "another")
        refused(url, "REPLACE INTO skillc_bundles VALUES ('notes', 1, 'd', x'00')", "never")
        refused(url, "REPLACE INTO skillc_history SELECT * FROM skillc_history", "never")
    assert [sql(url, f"SELECT * FROM {table}") for table in tables] == before


def test_the_history_names_a_command_s_author_and_no_one_for_sql(url):
    stock(url)
    with opened(url) as db:
        versions.activate(db, "notes", 1, "operator", "ticket 7")
        db.rows("UPDATE skills SET active_flag = false")
    found = sql(url, "SELECT event, actor, note FROM skillc_history WHERE version = 1 ORDER BY id")
    assert found == [
        ("registered", "releaser", None),
        ("released", "releaser", None),
        ("sealed", "skillc", None),
        ("approved", "reviewer", None),
        ("activated", "operator", "ticket 7"),
        ("deactivated", None, None),
    ]


def test_concurrent_switches_all_succeed_and_readers_always_see_one_version(url):
    stock(url)
    sql(url, "UPDATE skills SET active_flag = (version = 1)")

    def flip(seed):
        chance = random.Random(seed)
        with plain_connection(url) as plain, opened(url) as db:
            for _ in range(25):
                version = chance.randint(1, 3)
                match seed % 3:
                    case 0:
                        versions.activate(db, "notes", version, "operator")
                    case 1:
                        plain.execute(f"UPDATE skills SET active_flag = (version = {version})")
                    case 2:
                        plain.execute(
                            f"UPDATE skills SET active_flag = true WHERE version = {version}"
                        )
                assert db.value("SELECT count(*) FROM skills WHERE active_flag") == 1

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(flip, range(6)))
    history = switches(url)
    for on, off in zip(history[::2], history[1::2], strict=False):
        assert (on[0], off[0], on[1]) == ("activated", "deactivated", off[1])
    assert history[-1] == ("activated", *active(url))
