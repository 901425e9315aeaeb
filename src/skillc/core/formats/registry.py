"""The registry's numbered formats, and the text that its tables can hold.

The SQL files beside this module migrate a registry from each format to the next. A released file
never changes: a new format is a new pair of files.
"""

import re
from pathlib import Path

FORMAT = 3

_FOLDER = Path(__file__).parent
_HEADER = """\
-- skillc's registry, format {format}, for PostgreSQL 13 or later and for Supabase.
-- It creates the tables in the current schema. Applying it again changes nothing.
"""
FIRST_TABLES = {1: "skillc_bundles", 2: "skillc_log", 3: "skillc_start_failures"}
"""A table that each format adds. They tell the format after a restore without the rows."""
_RESTORED = """\
-- A restore of the schema alone leaves the tables without the rows that name their format.
DO $restored$
BEGIN
    IF to_regclass('skillc_format') IS NOT NULL THEN
        INSERT INTO skillc_format (format)
        SELECT number
        FROM (VALUES {tables})
            AS known (number, name)
        WHERE to_regclass(name) IS NOT NULL AND NOT EXISTS (SELECT FROM skillc_format)
        ON CONFLICT DO NOTHING;
    END IF;
END $restored$;
"""
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_ESCAPED_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")


def migration_sql(number: int, dialect: str) -> str:
    """The script that migrates a registry from the format before `number` to `number`."""
    return (_FOLDER / f"{number}.{dialect}.sql").read_text(encoding="utf-8")


def registry_sql() -> str:
    """The script that brings a PostgreSQL database, empty or of any format, up to date."""
    scripts = (migration_sql(number, "postgres") for number in range(1, FORMAT + 1))
    restored = _RESTORED.format(tables=", ".join(map(str, FIRST_TABLES.items())))
    return "\n".join((_HEADER.format(format=FORMAT), restored, *scripts))


def storable(text: str) -> str:
    """Replaces NUL and lone surrogates, which PostgreSQL cannot store, with U+FFFD."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def storable_json(text: str) -> str:
    """Like `storable`, for JSON text written by `jsonvalue.dumps`."""
    return storable(_ESCAPED_NUL.sub("\\1\ufffd", text) if "\\u0000" in text else text)
