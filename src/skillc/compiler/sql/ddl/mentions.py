"""Finds the objects that a command changes, and those that it names."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from skillc.compiler.sql.ddl.cursor import Cursor, SchemaError, is_name, string_value, unquoted
from skillc.core.sql_script import Command

KINDS = {
    **dict.fromkeys(("table", "view", "sequence", "index"), "relation"),
    **dict.fromkeys(("function", "procedure", "routine", "aggregate"), "function"),
    **dict.fromkeys(("type", "domain", "collation"), "type"),
}
_BEFORE_RELATION = frozenset(
    {"from", "join", "into", "update", "table", "only", "using", "like", "of", "partition"}
    | {"truncate", "setof", "inherit"}
)
_AFTER_FROM = frozenset({"where", "group", "order", "select", "set", "returning", "values", ";"})
_BEFORE_COLUMN = frozenset(
    {"select", "where", "and", "or", "not", "on", "by", "set", "column", "add", "alter", "drop"}
    | {"rename", "to", "returning", "when", "then", "else", "exists", "distinct"}
)


class Mention(NamedTuple):
    kind: str
    """relation, function, type or trigger; or reference, for the target of a foreign key."""
    schema: str | None
    name: str


def mentions(command: Command) -> Iterator[Mention]:
    """Goes by where a name stands. It may find too many, since a name can be a column's too."""
    words, in_from = ["", *command.words, ""], [False]
    has_signature = "function" in words[:5] or "procedure" in words[:5]
    for at, word in enumerate(command.words, 1):
        before = words[at - 1]
        if word == "(":
            is_join = in_from[-1] and before in ("from", "join", ",", "(")
            in_from.append(is_join or before == "inherits")
        elif word == ")":
            in_from = in_from[:-1] or [False]
        elif word in ("from", "using") or word in _AFTER_FROM:
            in_from[-1] = word not in _AFTER_FROM
        elif word[0] == "'" and (
            words[at - 2] in ("nextval", "setval") or "regclass" in words[at + 2 : at + 3]
        ):
            owner, _, name = (string_value(word) or "").replace('"', "").rpartition(".")
            yield Mention("relation", owner or None, name)
        elif is_name(word) and words[at + 1] != ".":
            schema, name = None, unquoted(word)
            if before == "." and at > 2:
                schema, before = unquoted(words[at - 2]), words[at - 3]
            if before == "references":
                yield Mention("reference", schema, name)
            elif (
                before in _BEFORE_RELATION
                or (in_from[-1] and before in (",", "("))
                or words[at + 1] == "%"
            ):
                yield Mention("relation", schema, name)
            if words[at + 1] == "(":
                yield Mention("function", schema, name)
            follows_name = bool(before) and is_name(before) and before not in _BEFORE_COLUMN
            if before == "::" or follows_name or has_signature:
                yield Mention("type", schema, name)
            if before in ("::", "returns"):  # A table is also the type of its rows.
                yield Mention("relation", schema, name)


def subjects(cursor: Cursor) -> list[Mention]:
    """What the command creates or changes. A policy, a trigger or a grant changes its table."""
    found: list[Mention] = []
    with suppress(SchemaError):
        for one in _subjects(cursor):
            found.append(one)  # noqa: PERF402 - those before an error count
    return found


def _subjects(cursor: Cursor) -> Iterator[Mention]:
    if cursor.word == "with":
        cursor.until(("insert", "update", "delete", "merge", "select"))
    verb = cursor.next()
    if verb in ("grant", "revoke"):
        cursor.until(("on",))
        if cursor.take("on") and cursor.word not in ("all", "schema", "database"):
            kind = KINDS[cursor.next()] if cursor.word in KINDS else "relation"
            yield from _listed(kind, cursor.until(("to", "from")))
    elif verb in ("insert", "update", "delete", "merge", "truncate", "refresh"):
        while cursor.word in (
            "into",
            "from",
            "table",
            "only",
            "materialized",
            "view",
            "or",
            "ignore",
            "replace",
        ):
            cursor.next()
        yield Mention("relation", *cursor.qualified())
    elif verb in ("create", "alter", "drop"):
        yield from _defined(verb, cursor)


def _defined(verb: str, cursor: Cursor) -> Iterator[Mention]:
    kind, _ = cursor.kind()
    while cursor.word in ("concurrently", "if", "not", "exists", "only"):
        cursor.next()
    if kind in ("policy", "trigger", "rule") or (kind, verb) == ("index", "create"):
        if kind in ("index", "trigger") and cursor.word != "on":
            own = Mention(KINDS.get(kind, kind), *cursor.qualified())
            # Only SQLite drops a trigger without naming its table.
            if kind == "index" or not cursor.word or "begin" in cursor.rest:
                yield own
        cursor.until(("to",) if kind == "rule" and verb == "create" else ("on",))
        cursor.next()
        cursor.take("only")
        yield Mention("relation", *cursor.qualified())
    elif kind in KINDS and verb == "drop":
        yield from _listed(KINDS[kind], cursor)
    elif kind in KINDS:
        yield (own := Mention(KINDS[kind], *cursor.qualified()))
        if kind != "table" and cursor.word == "(":
            cursor.group()
        if cursor.take("rename", "to"):
            yield own._replace(name=cursor.name())
        elif cursor.take("set", "schema"):
            yield own._replace(schema=cursor.name())
        elif cursor.take("partition", "of"):
            yield Mention("relation", *cursor.qualified())


def _listed(kind: str, cursor: Cursor) -> Iterator[Mention]:
    return (Mention(kind, *item.qualified()) for item in cursor.items())
