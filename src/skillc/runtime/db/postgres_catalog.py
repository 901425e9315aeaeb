"""Asks PostgreSQL what a statement would return, and whether the current role can run it."""

import re
from collections.abc import Iterator

import psycopg
from psycopg.errors import InsufficientPrivilege

from skillc.core.jsonvalue import Json, descendants
from skillc.runtime.db.connection import Column, ColumnKind, Inspection, Row
from skillc.runtime.db.postgres_statements import describe

_KINDS: dict[str, ColumnKind] = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), "integer"),
    **dict.fromkeys(("float4", "float8"), "float"),
    **dict.fromkeys(("timestamp", "timestamptz"), "instant"),
    **dict.fromkeys(("json", "jsonb", "record"), "any"),
    "numeric": "decimal",
    "bool": "boolean",
    "date": "date",
}
_TYPE = "SELECT typname, typcategory, format_type(oid, $2) AS name FROM pg_type WHERE oid = $1"
# Preparing a statement locks each table that it uses, also through views, and no partition yet.
_RELATIONS = """
SELECT c.relname, n.nspname, bool_or(l.mode <> 'RowExclusiveLock') AS is_read,
    c.relkind = 'v' AND NOT EXISTS (
        SELECT FROM pg_options_to_table(c.reloptions)
        WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END
    ) AS runs_as_owner,
    c.relkind = 'v' AS is_view, row_security_active(c.oid) AS is_guarded,
    c.relrowsecurity OR EXISTS (SELECT FROM pg_policy p WHERE p.polrelid = c.oid) AS is_private,
    ARRAY(
        SELECT p.polcmd::text FROM pg_policy p
        WHERE p.polrelid = c.oid AND p.polpermissive AND EXISTS (
            SELECT FROM unnest(p.polroles) AS r
            WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END
        )
    ) AS commands
FROM pg_locks l JOIN pg_class c ON c.oid = l.relation JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE l.pid = pg_backend_pid() AND c.relkind IN ('r', 'p', 'v') AND n.nspname <> 'pg_catalog'
GROUP BY c.oid, c.relname, c.relkind, c.reloptions, c.relrowsecurity, n.nspname ORDER BY c.relname
"""
_POLICY_COMMANDS = {"SELECT": "r", "INSERT": "a", "UPDATE": "w", "DELETE": "d"}
# An identity column's sequence is shown without the cast, and needs no privilege.
_NEXTVAL = re.compile(r"nextval\('((?:[^']|'')+)'::regclass\)")
_SEQUENCE = "SELECT has_sequence_privilege($1::text, 'USAGE, UPDATE') AS allowed"


def inspect_statement(raw: psycopg.Connection[Row], sql: bytes, slots: int) -> Inspection:
    """Inspects a statement without running it. The transaction may be failed afterwards."""
    if sql.upper().startswith(b"CALL "):
        return Inspection()
    columns = _columns(raw, sql)
    relations = raw.execute(_RELATIONS).fetchall()
    try:
        # EXPLAIN checks the privileges on tables, columns and functions.
        plan = raw.execute(b"EXPLAIN (FORMAT JSON, VERBOSE) " + sql, [None] * slots).fetchall()
        obstacles = [
            f"permission denied for sequence {name}"
            for name in _sequences(plan)
            if not raw.execute(_SEQUENCE, [name]).fetchall()[0]["allowed"]
        ]
    except InsufficientPrivilege as error:
        return Inspection(columns, [error.diag.message_primary or "permission denied"])
    except (psycopg.DataError, psycopg.IntegrityError):
        plan, obstacles = [], []  # Planning failed only on the nulls that stand in for the values.
    obstacles += _missing_policies(sql.decode(), relations, plan)
    unguarded = [
        relation["relname"]
        for relation in relations
        if relation["runs_as_owner"] or not (relation["is_view"] or relation["is_guarded"])
    ]
    bypassed = [one["relname"] for one in relations if one["is_private"] and not one["is_guarded"]]
    return Inspection(columns, obstacles, unguarded, bypassed)


def _columns(raw: psycopg.Connection[Row], sql: bytes) -> list[tuple[str, Column]]:
    described, columns = describe(raw, sql), []
    for index in range(described.nfields):
        modifier = described.fmod(index)
        (found,) = raw.execute(_TYPE, [described.ftype(index), modifier]).fetchall()
        kind = "array" if found["typcategory"] == "A" else _KINDS.get(found["typname"], "text")
        scale = (modifier - 4) & 0x7FF if kind == "decimal" and modifier >= 4 else None
        name = (described.fname(index) or b"").decode()
        columns.append((name, Column(found["name"], kind, bool(described.ftable(index)), scale)))
    return columns


def _sequences(plan: Json) -> list[str]:
    texts = (node for node in descendants(plan) if isinstance(node, str))
    return sorted({name.replace("''", "'") for text in texts for name in _NEXTVAL.findall(text)})


def _missing_policies(sql: str, relations: list[Row], plan: Json) -> Iterator[str]:
    """Finds tables with no permissive policy, where row-level security silently hides all rows."""
    nodes = [node for node in descendants(plan) if isinstance(node, dict)]
    words = set(re.findall(r"\w+", sql.lower()))
    # Behind such a view, the policies of the view's owner apply.
    has_owner_view = any(relation["runs_as_owner"] for relation in relations)
    for relation in relations:
        name = relation["relname"]
        if not relation["is_guarded"] or (has_owner_view and name.lower() not in words):
            continue
        needed = {"SELECT"} if relation["is_read"] else set()
        for node in nodes:
            is_target = (node.get("Schema"), node.get("Relation Name")) == (
                relation["nspname"],
                name,
            )
            if is_target and node.get("Node Type") == "ModifyTable":
                needed |= _commands_of(node, has_condition="where" in words)
        missing = [
            command
            for command, letter in _POLICY_COMMANDS.items()
            if command in needed and {letter, "*"}.isdisjoint(relation["commands"])
        ]
        if missing:
            yield (
                f"row-level security is on for table {name}, "
                f"and no policy allows this role to {' or '.join(missing)}"
            )


def _commands_of(node: dict[str, Json], *, has_condition: bool) -> set[str]:
    """A write also needs SELECT where it returns rows or looks at existing ones."""
    command = node["Operation"].upper()
    if node.get("Conflict Resolution") == "UPDATE":
        return {command, "UPDATE", "SELECT"}
    reads = "Output" in node or (command != "INSERT" and has_condition)
    return {command, "SELECT"} if reads else {command}
