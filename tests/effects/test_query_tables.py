import pytest

from skillc.spec.query_tables import tables_used

SCHEMA = """
CREATE TABLE notes (id TEXT PRIMARY KEY, owner TEXT);
ALTER TABLE notes ADD COLUMN body TEXT;
CREATE TABLE public.users (name TEXT, email TEXT);
CREATE POLICY own ON notes USING (owner = auth.uid());
"""
NOTES = "body id owner"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT count(*) FROM notes", {"notes": "||"}),
        ("SELECT * FROM Notes", {"notes": f"{NOTES}||"}),
        ("SELECT u.* FROM users u, other", {"users": "email name||", "other": "||"}),
        ("SELECT * FROM auth.users", {"auth.users": "*||"}),
        (
            "SELECT body, email AS e FROM notes n JOIN users ON n.owner = name ORDER BY e",
            {"notes": "body owner||", "users": "email name||"},
        ),
        (
            "SELECT id FROM notes WHERE EXISTS (SELECT 1 FROM users WHERE name = owner)",
            {"notes": "id owner||", "users": "name||"},
        ),
        ("INSERT INTO notes (id) VALUES (:id) RETURNING body", {"notes": "body|id|insert"}),
        ("INSERT INTO notes AS n (id) VALUES (:id)", {"notes": "|id|insert"}),
        (
            "INSERT INTO notes SELECT name, name, email FROM users",
            {"notes": f"|{NOTES}|insert", "users": "email name||"},
        ),
        (
            "INSERT INTO notes (id) VALUES (:id) ON CONFLICT (id) DO UPDATE SET body = 'x'",
            {"notes": "id|body id|insert update"},
        ),
        ("UPDATE notes SET body = owner WHERE id = :id", {"notes": "id owner|body|update"}),
        (
            "WITH gone AS (DELETE FROM notes WHERE id = :id RETURNING owner) SELECT * FROM gone",
            {"notes": f"id owner|{NOTES}|delete"},
        ),
        (
            """MERGE INTO notes USING users ON owner = name
            WHEN MATCHED THEN UPDATE SET body = email
            WHEN NOT MATCHED THEN INSERT (id) VALUES (name)""",
            {"notes": "owner|body id|insert update", "users": "email name||"},
        ),
        (
            "MERGE INTO notes USING users ON owner = name WHEN MATCHED THEN DELETE",
            {"notes": f"owner|{NOTES}|delete", "users": "name||"},
        ),
    ],
)
def test_the_columns_read_and_written_and_the_kinds_of_change(sql, expected):
    found = {
        table: "|".join(" ".join(sorted(names)) for names in (use.reads, use.writes, use.changes))
        for table, use in tables_used(sql, SCHEMA).items()
    }
    assert found == expected
