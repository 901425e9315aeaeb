"""Fills a scratch database from `database.seed`, and reads its rows back for the fuzzer."""

from contextlib import closing

from skillc.core.errors import SkillcError
from skillc.core.sql import script_statements, stay_in_one_file
from skillc.runtime import db
from skillc.runtime.db.connection import Row, SqlError
from skillc.runtime.db.sqlite import SqliteConnection

_SQLITE_TABLES = """
    SELECT name, '"' || replace(name, '"', '""') || '"' AS quoted FROM sqlite_master
    WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name <> 'skillc_schema' ORDER BY 1
"""
_POSTGRES_TABLES = """
    SELECT tablename AS name, quote_ident(schemaname) || '.' || quote_ident(tablename) AS quoted
    FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema') ORDER BY 2
"""


def apply_seed(url: str, seed: str) -> None:
    try:
        with closing(db.connect(url)) as connection:
            if isinstance(connection, SqliteConnection):
                connection.execute("PRAGMA synchronous = OFF")
                connection.set_authorizer(stay_in_one_file)
                for statement in script_statements(seed):
                    connection.execute(statement)
            else:
                connection.script(seed)
            if connection.in_transaction:
                raise SkillcError("database.seed begins a transaction and does not commit it")
    except SqlError as error:
        raise SkillcError(f"database.seed failed: {error.detail}") from None


def copy_postgres(url: str) -> str:
    """Copies a scratch cluster's database over the previous copy, and returns the copy's URL."""
    server, _, original = url.rpartition("/")
    with closing(db.connect(f"{server}/template1")) as connection:
        connection.script("DROP DATABASE IF EXISTS seeded WITH (FORCE)")
        connection.script(f"CREATE DATABASE seeded TEMPLATE {original}")
    return f"{server}/seeded"


def table_rows(url: str, limit: int) -> dict[str, list[Row]]:
    """The first rows of each table."""
    with closing(db.connect(url)) as connection:
        tables = connection.execute(_POSTGRES_TABLES if db.is_postgres(url) else _SQLITE_TABLES)
        return {
            table["name"]: connection.execute_raw(
                f"SELECT * FROM {table['quoted']} LIMIT {limit}", {}
            )
            for table in tables
        }
