"""PostgreSQL's own catalog judges what the reader makes of migrations and of a dump."""

import subprocess
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from skillc.compiler.sql.catalog import Name
from skillc.compiler.sql.reader import read_catalog, read_schema
from skillc.compiler.sql.resolve import resolve
from skillc.core.contract.model import Database
from skillc.core.sql_script import Script, commands
from skillc.effects.database.runtime.scratch_schema import ScratchSchema
from skillc.runtime import db

HISTORY = list(commands(Script("", Path(__file__).with_name("history.sql").read_text())))
COLUMNS = """
    SELECT n.nspname, c.relname, c.relkind IN ('v', 'm'), a.attname, a.atttypid, a.atttypmod,
        a.attnotnull, a.atthasdef AND a.attgenerated = '', a.attidentity, a.attgenerated <> ''
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.relkind IN ('r', 'p', 'v', 'm') AND c.oid >= 16384 ORDER BY a.attnum
"""
TYPE = """
    SELECT typname, typbasetype, typtypmod, CASE WHEN typcategory = 'A' THEN typelem END,
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
    FROM pg_type t WHERE oid = %s
"""
KEYS = """
    SELECT indisprimary, ARRAY(
        SELECT attname::text FROM unnest(indkey) WITH ORDINALITY k (number, place)
        JOIN pg_attribute ON attrelid = indrelid AND attnum = number ORDER BY place)
    FROM pg_index WHERE indrelid = %s::regclass AND indisunique AND indpred IS NULL
        AND indexprs IS NULL
"""
GUARDED = """
    SELECT relname FROM pg_class WHERE relrowsecurity OR 'security_invoker=on' = ANY (reloptions)
"""
REFERENCES = """
    SELECT conrelid::regclass::text, attname, confrelid::regclass::text FROM pg_constraint
    JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1] WHERE contype = 'f'
"""
IDENTITIES = {"": None, "a": "always", "d": "by default"}


def real_type(connection, oid, modifier, is_array=False):
    name, base, base_modifier, item, labels = connection.execute(TYPE, [oid]).fetchone()
    if base or item:
        return real_type(connection, base or item, max(modifier, base_modifier), bool(item))
    size = {"varchar": modifier - 4, "bpchar": modifier - 4, "numeric": modifier >> 16}.get(name)
    return name, size if modifier > 0 else None, is_array, labels


def real_tables(connection):
    tables = {}
    for schema, name, is_view, column, oid, modifier, *facts in connection.execute(COLUMNS):
        columns, keys = tables.setdefault(Name(schema, name), ([], set()))
        not_null, has_default, identity, is_generated = facts
        facts = () if is_view else (not_null, has_default, IDENTITIES[identity], is_generated)
        columns.append((column, real_type(connection, oid, modifier), *facts))
        found = connection.execute(KEYS, [f"{schema}.{name}"]) if len(columns) == 1 else ()
        keys.update((is_primary, tuple(names)) for is_primary, names in found)
    return tables


def read_type(one):
    return one.name, one.length, bool(one.dimensions), one.enum.values if one.enum else []


def read_tables(catalog):
    tables = {}
    for name, table in catalog.tables.items():
        columns = [
            (c.name, read_type(c.type), c.not_null, bool(c.default), c.identity, c.is_generated)
            for c in table.columns.values()
        ]
        if table.view:
            rows = resolve(f"SELECT * FROM {name}", catalog).rows
            columns = [(one.name, read_type(one.value.type)) for one in rows.columns]
        keys = {(True, table.primary_key), *((False, key) for key in table.unique)}
        tables[name] = columns, keys - {(True, ())}
    return tables


def catalog_of(schema):
    catalog, errors = read_schema(schema)
    assert [error.message for error in errors] == []
    return catalog


def listed_values(catalog):
    found = ((t, c) for t in catalog.tables.values() for c in t.columns.values())
    values = ((t, c, c.values or (c.type.domain and c.type.domain.values)) for t, c in found)
    return {f"{table.name}.{column.name}": listed for table, column, listed in values if listed}


@pytest.mark.slow
def test_the_catalog_is_postgres_s_after_each_command_and_from_its_dump(postgres, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        for done, command in enumerate(HISTORY, 1):
            connection.execute(command.source)
            expected = real_tables(connection)
            assert read_tables(catalog_of(HISTORY[:done])) == expected, command.text
        guarded = set(connection.execute(GUARDED))
        references = set(connection.execute(REFERENCES))
        connection.execute("CREATE ROLE keeper; ALTER TABLE people OWNER TO keeper")
        dump = [postgres.programs / "pg_dump", "--schema-only", postgres_url]
        text = subprocess.run(dump, capture_output=True, text=True, check=True).stdout
        connection.execute("DROP OWNED BY keeper CASCADE; DROP ROLE keeper")
    dumped = catalog_of(list(commands(Script("", text))))
    assert read_tables(dumped) == expected
    for tables in (dumped.tables.values(), catalog_of(HISTORY).tables.values()):
        found = (t for t in tables if t.has_row_security or (t.view and t.view.is_security_invoker))
        assert {(table.name.name,) for table in found} == guarded == {("people",), ("names",)}
        keys = ((table, key) for table in tables for key in table.foreign_keys)
        named = {(str(table.name), *key.columns, str(key.target.name)) for table, key in keys}
        assert named | {("bare", "owner", "people")} == references  # A DO block added that one.
    assert listed_values(dumped) == listed_values(catalog_of(HISTORY))

    copy = postgres.create_database()
    with closing(db.connect(copy)) as connection:
        ScratchSchema(Database("postgres", text, {}), None).apply_to_postgres(connection)
    with psycopg.connect(copy) as connection:
        assert real_tables(connection) == expected


def test_only_valid_checks_that_list_values_give_choices():
    assert listed_values(catalog_of(HISTORY[:4])) == {
        "people.grade": ("A", "B"),
        "people.state": ("new", "old"),
        "people.size": ("s", "m"),
        "people.level": (-1, 2),
    }
    unvalidated = next(n for n, one in enumerate(HISTORY) if "validate" in one.words)
    assert "people.size" not in listed_values(catalog_of(HISTORY[:unvalidated]))
    assert listed_values(catalog_of(HISTORY)) == {
        "people.grade": ("A", "C"),
        "people.status": ("new", "gone"),
        "people.size": ("l", "xl"),
    }


@pytest.mark.parametrize(
    ("change", "unknown"),
    [
        ("DO $$ BEGIN IF true THEN CREATE TABLE c (x int); END IF; END $$", "c"),
        ("DO $$ BEGIN ALTER TABLE a ADD y int; END $$", "a"),
        ("DO $$ BEGIN EXECUTE 'ALTER TABLE a ALTER x DROP NOT NULL'; END $$", "a"),
        ("DO $$ BEGIN ALTER TABLE a RENAME TO c; END $$", "ac"),
        ("DO $$ BEGIN DROP TABLE IF EXISTS b CASCADE; END $$", "b"),
        ("DO $$ BEGIN EXECUTE format('ALTER TABLE %I ADD y int', 'b'); END $$", "b"),
        ("DO $$ BEGIN EXECUTE 'ALTER TABLE ' || t || ' ADD y int'; END $$", "ab"),
        ("DO $$ BEGIN EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', t); END $$", ""),
        ("DO $$ BEGIN EXECUTE 'ALTER TABLE ' || t || ' ENABLE ROW LEVEL SECURITY'; END $$", ""),
        ("CREATE FUNCTION f() RETURNS void AS 'ALTER TABLE a ADD y int' LANGUAGE sql", ""),
        ("CREATE PROCEDURE f() AS 'ALTER TABLE a ADD y int' LANGUAGE sql; CALL f()", "a"),
        ("CREATE TABLE c AS SELECT 1; SELECT 1 INTO d", "cd"),
        ("CREATE TABLE c (y) AS SELECT 1", "c"),
    ],
)
def test_what_cannot_be_followed_is_marked(change, unknown):
    text = f"CREATE TABLE a (x int NOT NULL); CREATE TABLE b (x int); {change}"
    tables = catalog_of(list(commands(Script("", text)))).tables
    assert "".join(name.name for name in tables if not tables[name].is_followed) == unknown


def test_a_table_with_a_computed_name_is_not_reported_as_unknown():
    catalog = read_catalog("DO $$ BEGIN EXECUTE format('CREATE TABLE log_%s (x int)', 1); END $$")
    assert not resolve("SELECT x FROM log_1", catalog).unknown_names


def test_a_command_that_is_cut_short_gives_no_other_exception():
    for command in HISTORY[5:]:
        for stop in range(1, len(command.words)):
            _, errors = read_schema([*HISTORY[:5], *commands(Script("", command.excerpt(0, stop)))])
            assert all(error.message for error in errors)
