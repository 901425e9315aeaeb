import pytest

from skillc.effects.database.compiler.tables import tables_of

SCHEMA = """
CREATE TABLE notes (id TEXT PRIMARY KEY, owner TEXT);
ALTER TABLE notes ADD COLUMN body TEXT;
CREATE TABLE public.users (name TEXT, email TEXT);
CREATE POLICY own ON notes USING (owner = auth.uid());
"""


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT count(*) FROM notes", {"notes": "|"}),
        ("SELECT * FROM Notes", {"notes": "*|"}),
        ("SELECT u.* FROM users u, other", {"users": "*|", "other": "|"}),
        ("SELECT * FROM auth.users", {"auth.users": "*|"}),
        (
            "SELECT body, email AS e FROM notes n JOIN users ON n.owner = name ORDER BY e",
            {"notes": "body owner|", "users": "email name|"},
        ),
        (
            "SELECT id FROM notes WHERE EXISTS (SELECT 1 FROM users WHERE name = owner)",
            {"notes": "id owner|", "users": "name|"},
        ),
        ("INSERT INTO notes (id) VALUES (:id) RETURNING body", {"notes": "body|id"}),
        ("INSERT INTO notes AS n (id) VALUES (:id)", {"notes": "|id"}),
        (
            "INSERT INTO notes SELECT name, name, email FROM users",
            {"notes": "|*", "users": "email name|"},
        ),
        (
            "INSERT INTO notes (id) VALUES (:id) ON CONFLICT (id) DO UPDATE SET body = 'x'",
            {"notes": "id|body id"},
        ),
        ("UPDATE notes SET body = owner WHERE id = :id", {"notes": "id owner|body"}),
        (
            "WITH gone AS (DELETE FROM notes WHERE id = :id RETURNING owner) SELECT * FROM gone",
            {"notes": "id owner|*"},
        ),
        (
            """MERGE INTO notes USING users ON owner = name
            WHEN MATCHED THEN UPDATE SET body = email
            WHEN NOT MATCHED THEN INSERT (id) VALUES (name)""",
            {"notes": "owner|body id", "users": "email name|"},
        ),
        (
            "MERGE INTO notes USING users ON owner = name WHEN MATCHED THEN DELETE",
            {"notes": "owner|*", "users": "name|"},
        ),
    ],
)
def test_the_columns_read_and_written(sql, expected):
    found = {
        table: "|".join(" ".join(sorted(names)) for names in (use.reads, use.writes))
        for table, use in tables_of(sql, SCHEMA).items()
    }
    assert found == expected
