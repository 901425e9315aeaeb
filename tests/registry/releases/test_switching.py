"""Rejecting, activating and rolling back, with the reports of gateways written by hand."""

import json

import pytest

from skillc.registry import gateways
from skillc.registry.gateways import SkillState
from skillc.registry.location import opened
from support.registries import SQL_ERRORS, active, sql, stock

pytestmark = pytest.mark.slow


def report(url, name, wanted, serving, error=None):
    with opened(url) as db:
        gateways.report(db, name, [SkillState("notes", wanted, serving, error)])


def stop(url, name):
    with opened(url) as db:
        gateways.forget(db, name)


def states(skillc):
    [skill] = json.loads(skillc("status", "--format", "json").stdout)["skills"]
    return [version["state"] for version in skill["versions"]]


def test_a_rejected_version_is_never_approved_or_active(skillc, configured):
    stock(configured)
    skillc("activate", "notes", 1)
    skillc("activate", "notes", 2)
    assert "in service" in skillc("reject", "notes", 2, "--note", "no", expect=1).stderr
    assert "it has 1, 2, 3" in skillc("reject", "notes", 4, "--note", "no", expect=1).stderr
    assert "needs a note" in skillc("reject", "notes", 1, "--note", " ", expect=2).stderr
    skillc("reject", "notes", 1, "--by", "ana", "--note", "wrong VAT")
    for command in (
        ("activate", "notes", 1, "--force"),
        ("approve", "notes", 1, "--by", "ben"),
        ("reject", "notes", 1, "--note", "again"),
        ("rollback", "notes"),
    ):
        assert "rejected by ana: wrong VAT" in skillc(*command, expect=1).stderr
    for command in (("status",), ("approve", "notes", 1, "--dry-run")):
        assert "rejected by ana: wrong VAT" in skillc(*command).stdout
    with pytest.raises(SQL_ERRORS, match="was rejected"):
        sql(configured, "UPDATE skills SET active_flag = (version = 1)")
    assert states(skillc) == ["rejected", "active", "approved"]
    skillc("logs", "verify")


def test_rollbacks_only_go_back_and_activate_goes_anywhere(skillc, configured):
    stock(configured)
    for version in (1, 2, 3):
        skillc("activate", "notes", version, "--note", "rollback")
    skillc("rollback", "notes", "--by", "ana", "--note", "bad totals")
    assert "skipped: version 3 was rolled back by ana: bad" in skillc("rollback", "notes").stdout
    assert "no earlier version" in skillc("rollback", "notes", expect=1).stderr
    assert states(skillc) == ["active", "rolled back", "rolled back"]
    skillc("activate", "notes", 3)
    skillc("activate", "notes", 2)
    skillc("rollback", "notes")
    assert active(configured) == [3]


def test_a_start_failure_outlives_its_gateway_until_the_version_starts(skillc, configured):
    stock(configured)
    for version in (1, 2):
        skillc("activate", "notes", version)
    report(configured, "a", 2, 1, "no module x")
    report(configured, "b", 2, 2)
    stop(configured, "a")
    stop(configured, "b")
    skillc("activate", "notes", 3)
    assert states(skillc) == ["approved", "failed", "active"]
    assert "skipped: version 2 did not start: no module x" in skillc("rollback", "notes").stdout
    assert active(configured) == [1]

    skillc("activate", "notes", 2)
    report(configured, "c", 2, 2)
    stop(configured, "c")
    skillc("activate", "notes", 3)
    skillc("rollback", "notes")
    assert active(configured) == [2]


def test_a_switch_fails_with_the_reason_of_each_gateway_that_stays(skillc, configured):
    stock(configured)
    report(configured, "switched", 2, 2)
    report(configured, "broken", 2, 1, "no module x")
    report(configured, "slow", 2, 1)
    report(configured, "stuck", 1, 1)
    done = skillc("activate", "notes", 2, "--wait", 1, "--format", "json", expect=1)
    found = json.loads(done.stdout)
    assert (found["active"], found["switched"]) == (2, ["switched"])
    assert found["not_switched"] == {
        "broken": "serves version 1; version 2 does not start: no module x",
        "slow": "is still starting it after 1 s, and serves version 1",
        "stuck": "has not answered after 1 s, and serves version 1",
    }
    skillc("activate", "notes", 3, "--wait", 0)


def test_a_review_is_compared_with_what_callers_get(skillc, configured):
    def baseline():
        shown = skillc("approve", "notes", 3, "--dry-run", "--format", "json").stdout
        return json.loads(shown)["compared_with"]

    stock(configured)
    for version in (1, 2):
        skillc("activate", "notes", version)
    assert baseline() == 2
    report(configured, "a", 2, 1, "no module x")
    assert baseline() == 1
    stop(configured, "a")
    assert baseline() == 1


def test_a_damaged_report_does_not_block_a_rollback(skillc, configured):
    stock(configured)
    for version in (1, 2):
        skillc("activate", "notes", version)
    report(configured, "a", 2, 2)
    sql(configured, "UPDATE skillc_gateways SET skills = '[7]'")
    skillc("rollback", "notes", "--wait", 0)
    assert active(configured) == [1]
