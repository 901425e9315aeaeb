"""A dump of the schema alone restores to an empty registry that works."""

import subprocess

import pytest

from skillc.core.formats.registry import FORMAT, migration_sql, registry_sql
from skillc.registry.location import opened
from support.registries import active, plain_connection, sql, stock


def assert_works(url):
    stock(url, approved=(1,))
    assert sql(url, "SELECT count(*), max(format) FROM skillc_format") == [(FORMAT, FORMAT)]
    assert (sql(url, "SELECT version FROM skills"), active(url)) == ([(1,)], [])


@pytest.mark.parametrize("applies_sql", [False, True])
@pytest.mark.parametrize("script", [migration_sql(1, "postgres"), registry_sql()], ids=["1", "now"])
def test_postgres(postgres, empty_supabase, script, applies_sql):
    url = empty_supabase
    sql(url, script)
    dump = subprocess.check_output(
        [postgres.programs / "pg_dump", "--schema-only", "-n", "public", url]
    )
    sql(url, "DROP SCHEMA public CASCADE")
    psql = [postgres.programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", url]
    subprocess.run(psql, input=dump, check=True, capture_output=True)
    if applies_sql:
        sql(url, registry_sql())
        assert sql(url, "SELECT max(format) FROM skillc_format") == [(FORMAT,)]
    assert_works(url)


def test_sqlite(tmp_path):
    old, new = (f"sqlite:///{tmp_path}/{name}.db" for name in ("old", "new"))
    with opened(old), plain_connection(new) as restored:
        for (statement,) in sql(old, "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"):
            restored.execute(statement)
    assert_works(new)
