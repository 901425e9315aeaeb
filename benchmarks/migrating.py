"""Measures what a folder of migrations adds to a cold `generate`, in seconds of CPU time."""

import json
import resource
from collections.abc import Callable
from pathlib import Path

from benchmarks.generating import timed
from benchmarks.peers import BIN
from benchmarks.projects import write_project
from benchmarks.results import interleaved, print_table, ratios, spread

_CREATE = """
CREATE TYPE state_{n} AS ENUM ('new', 'open', 'closed');
CREATE TABLE table_{n} (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    parent bigint REFERENCES table_{parent} (id) ON DELETE CASCADE,
    owner uuid NOT NULL,
    title varchar(200) NOT NULL,
    body text,
    state state_{n} NOT NULL DEFAULT 'new',
    size text CHECK (size IN ('small', 'large')),
    price numeric(12, 2) NOT NULL DEFAULT 0,
    details jsonb NOT NULL DEFAULT '{{}}',
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON table_{n} (owner, created_at);
ALTER TABLE table_{n} ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON table_{n} USING (owner = auth.uid());
GRANT SELECT, INSERT ON table_{n} TO authenticated;
"""
_ALTER = """
ALTER TABLE table_{n} ADD COLUMN updated_at timestamptz, ALTER COLUMN body SET NOT NULL;
ALTER TABLE table_{n} RENAME COLUMN title TO name;
CREATE FUNCTION touch_{n}() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN NEW.updated_at := now(); RETURN NEW; END $$;
CREATE TRIGGER touch BEFORE UPDATE ON table_{n} FOR EACH ROW EXECUTE FUNCTION touch_{n}();
"""


def _project(root: Path, tables: int, changes: int) -> Path:
    """Its skill reads the last table, whose foreign keys lead through several others."""
    query = {"sql": f"SELECT * FROM table_{tables - 1}", "rows": "many"}
    database = {"dialect": "postgres", "schema": "../../db", "queries": {"everything": query}}
    run = {"operationId": "run", "responses": {"204": {"description": "Done."}}}
    spec = {
        "openapi": "3.1.0",
        "info": {"title": "Tables", "version": "1"},
        "x-skill": {"database": database},
        "paths": {"/run": {"post": run | {"x-effects": ["everything"]}}},
    }
    (write_project(root, {"one": json.dumps(spec)}) / "db").mkdir()
    texts = [_CREATE.format(n=n, parent=n // 2) for n in range(tables)]
    for number, text in enumerate([*texts, *(_ALTER.format(n=n) for n in range(changes))]):
        (root / f"db/{number:05}_step.sql").write_text(text, encoding="utf-8")
    return root


def _cpu_seconds(root: Path) -> Callable[[], float]:
    def run() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        timed(root, [BIN / "skillc", "generate"])()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return run


def main(scratch: Path, rounds: int) -> None:
    sizes = {
        "1 migration, 1 table": (1, 0),
        "500 migrations, 300 tables": (300, 200),
        "5,000 migrations, 3,000 tables": (3000, 2000),
    }
    runs = {
        name: _cpu_seconds(_project(scratch / f"tables_{size[0]}", *size))
        for name, size in sizes.items()
    }
    seconds = interleaved(runs, rounds)
    base = next(iter(seconds.values()))
    added = [[one - b for one, b in zip(taken, base, strict=True)] for taken in seconds.values()]
    rows = [
        (name, spread(seconds[name]), spread(more)) for name, more in zip(sizes, added, strict=True)
    ]
    print_table(("Schema", "CPU seconds", "Added"), rows)
    print_table(("Added by 5,000 ÷ added by 500",), [(ratios(added[2], added[1]),)])
