"""Finds SQL that leaves state on a connection, where the next caller meets it.

It reads tokens, since a function's body is not SQL that sqlglot parses.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from skillc.compiler.spec.files import Finding
from skillc.core.contract.model import Database
from skillc.core.sql import statements

_SESSION_FUNCTION = re.compile(r"pg_(try_)?advisory_lock(_shared)?|setseed|dblink_connect(_u)?")
_TRUE = (["true"], ["'t'"], ["'true'"], ["'on'"], ["true", "::", "boolean"])
_BODY = re.compile(r"(\$\w*\$)(.*)\1", re.DOTALL)
# Each of these starts a statement, in a function's body.
_SESSION_COMMAND = re.compile(
    r"(?:^|\b(?:begin|then|else|loop) )(set(?! (?:local|constraints|transaction)\b)|listen"
    r"|create temp(?:orary)? (?!.*\bon commit drop\b)\w+)\b"
)


class SettingChange(NamedTuple):
    name: str | None
    """The setting's name, or None if the SQL computes it."""
    is_local: bool


def settings_changed(sql: str) -> Iterator[SettingChange]:
    for function, arguments in _calls(sql):
        if function == "set_config" and len(arguments) == 3:
            name = "".join(arguments[0])
            literal = re.fullmatch(r"'([^']*)'(::text)?", name)
            yield SettingChange(literal[1] if literal else None, arguments[2] in _TRUE)


def session_state(database: Database) -> Iterator[Finding]:
    for query in database.queries.values():
        for what, hint in _lasting_calls(query.sql):
            message = f"query {query.name} uses {what}, which outlives its transaction"
            yield Finding(f"{query.pointer}/sql", message, hint)
    for name, body in _function_bodies(database.ddl):
        commands = (_SESSION_COMMAND.search(" ".join(one.words)) for one in statements(body))
        lasting = [(found[1].upper(), "") for found in commands if found]
        for what, hint in (*_lasting_calls(body), *lasting):
            message = f"the function {name} uses {what}, which outlives its transaction"
            yield Finding("/x-skill/database/schema", message, hint)


def _lasting_calls(sql: str) -> Iterator[tuple[str, str]]:
    """Yields each thing that outlives the transaction, with a hint."""
    if not all(setting.is_local for setting in settings_changed(sql)):
        yield "set_config without is_local", "pass true as its third argument"
    for function, _ in _calls(sql):
        if _SESSION_FUNCTION.fullmatch(function):
            local = function.replace("advisory_", "advisory_xact_")
            yield function, f"use {local} inside ctx.db.transaction()" if local != function else ""
    if any(statement.words[:2] == ["update", "pg_settings"] for statement in statements(sql)):
        yield "UPDATE pg_settings", ""


def _calls(sql: str) -> Iterator[tuple[str, list[list[str]]]]:
    """Each word before a parenthesis, with the outermost tokens of each argument."""
    for statement in statements(sql):
        open_calls: list[tuple[str, list[list[str]]]] = []
        previous = ""
        for word in statement.words:
            if word in (")", "]") and open_calls:
                yield open_calls.pop()
            elif word == "," and open_calls:
                open_calls[-1][1].append([])
            elif open_calls:
                open_calls[-1][1][-1].append(word)
            if word in ("(", "["):
                open_calls.append((previous.strip('"'), [[]]))
            previous = word


def _function_bodies(ddl: str) -> Iterator[tuple[str, str]]:
    """Of a function that a later migration replaces, only the last body counts."""
    bodies: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for words in (statement.words for statement in statements(ddl)):
        kinds = [at for at, word in enumerate(words[:4]) if word in ("function", "procedure")]
        if words[0] == "create" and kinds and "(" in words and ")" in words:
            name, signature = words[words.index("(") - 1], words[kinds[0] : words.index(")")]
            found = filter(None, map(_BODY.fullmatch, words))
            bodies[tuple(signature)] = [(name, body[2]) for body in found]
    return (one for listed in bodies.values() for one in listed)
