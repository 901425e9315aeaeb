"""`database.invariants` in lint, in the review and in `skillc drift --invariants`."""

import json
from contextlib import closing

import pytest

from skillc.checks.drift import drift
from skillc.compiler.lint import lint
from skillc.effects.database.compiler.review import REVIEW
from skillc.runtime import db
from support.effects import spec_of
from support.projects import Workspace

DDL = "CREATE TABLE purses (holder TEXT, cents INTEGER);"
NEGATIVE = "SELECT holder FROM purses WHERE cents < 0; -- An overdraft."
VARIABLE = "SKILL_NOTES__DATABASE_URL"


def spec_with(folder, sql, dialect="portable", **more):
    database = {"dialect": dialect, "schema": "schema.sql", "invariants": {"solvent": {"sql": sql}}}
    database["queries"] = {"holders": {"sql": "SELECT holder FROM purses", "rows": "many"}}
    return spec_of(folder, {"database": database, **more}, {"schema.sql": DDL})


@pytest.mark.parametrize(
    ("sql", "dialect", "rules"),
    [
        (NEGATIVE, "portable", []),
        ("SELECT FROM WHERE (", "portable", ["query-syntax"]),
        ("SELECT amount FROM purses", "portable", ["query-schema"]),
        ("SELECT amount FROM purses", "postgres", ["query-schema"]),
        ("SELECT holder FROM purses WHERE cents < :least", "postgres", ["invariant-reads"]),
        ("SELECT 1; SELECT 2", "postgres", ["invariant-reads", "query-one-statement"]),
        ("DELETE FROM purses WHERE cents < 0", "portable", ["invariant-reads"]),
    ],
)
def test_lint_checks_an_invariant_like_a_query(tmp_path, sql, dialect, rules):
    found = lint(Workspace(tmp_path).project, spec_with(tmp_path, sql, dialect))
    assert sorted({one.rule for one in found if one.severity == "error"}) == rules


def test_a_waiver_must_name_an_operation(tmp_path):
    spec = spec_with(tmp_path, NEGATIVE, fuzz={"waivers": {"pong": {"race": "It is harmless."}}})
    (found,) = (one for one in lint(Workspace(tmp_path).project, spec) if one.severity == "error")
    assert (found.rule, found.message) == ("fuzz-waiver", "there is no operation pong")


def test_the_review_shows_a_weakened_invariant(tmp_path):
    old = spec_with(tmp_path / "old", NEGATIVE).contract
    new = spec_with(tmp_path / "new", "SELECT holder FROM purses WHERE cents < -9").contract
    (change,) = REVIEW.changes(old, new)
    assert "cents < -9" in change.message


def test_drift_counts_rows_and_shows_none(tmp_path, url):
    spec_with(tmp_path, NEGATIVE)
    project, environ = Workspace(tmp_path).project, {VARIABLE: url}
    with closing(db.connect(url, create=True)) as connection:
        connection.script(DDL)
        assert drift(project, None, environ, invariants=True).exit_code == 0
        connection.script("INSERT INTO purses VALUES ('Imogen', -1), ('Imogen', -2), ('Ray', 3);")
    result = drift(project, None, environ, invariants=True)
    assert result.exit_code == 1
    assert result.checks[-1].summary.endswith("invariant solvent: no longer fits: 2 rows")
    assert "Imogen" not in json.dumps(result.as_json())
    assert drift(project, None, environ).exit_code == 0


def test_rows_that_a_policy_hides_do_not_count_as_none(tmp_path, postgres_url):
    spec_with(tmp_path, NEGATIVE)
    with closing(db.connect(postgres_url)) as connection:
        connection.script(
            f"{DDL} INSERT INTO purses VALUES ('Imogen', -1);"
            "ALTER TABLE purses ENABLE ROW LEVEL SECURITY;"
            "CREATE ROLE counts_purses; GRANT SELECT ON purses TO counts_purses;"
        )
    environ = {VARIABLE: f"{postgres_url}?options=-crole%3Dcounts_purses"}
    result = drift(Workspace(tmp_path).project, None, environ, invariants=True)
    assert (result.checks[-1].subject, result.checks[-1].status) == ("invariant solvent", "failed")
