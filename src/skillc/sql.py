"""Splits SQL into statements and `:name` parameters, without a parser, for lint and for serving."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

_TOKEN = re.compile(
    r"""
      (?P<space> \s+ | --[^\n]* | /\*.*?\*/ )
    | (?P<end> ; )
    | (?<![\w\])]) : (?P<parameter> [^\W\d]\w* )
    | [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*"
    | (?P<tag> \$(?:[^\W\d]\w*)?\$ ) .*? (?P=tag)
    | :: | \w[\w$]* | .
    """,
    re.VERBOSE | re.DOTALL,
)
_OTHER_WRITES = frozenset({"update", "delete", "merge", "setval", "pg_notify"})
_NULL_TEST = re.compile(r" IS (NOT )?NULL\b", re.IGNORECASE)


@dataclass(frozen=True)
class Placeholder:
    name: str
    is_null_test: bool
    """`:name IS NULL` tells PostgreSQL nothing about the parameter's type."""


@dataclass(frozen=True)
class Statement:
    parts: tuple[str | Placeholder, ...]
    """The text, without comments and with single spaces, and the parameters in it."""

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(p.name for p in self.parts if isinstance(p, Placeholder)))

    @property
    def words(self) -> list[str]:
        """The tokens in lower case, without spaces. A quoted text is one token."""
        texts = (part if isinstance(part, str) else f":{part.name}" for part in self.parts)
        return [text.lower() for text in texts if text != " "]

    def text(self, render: Callable[[Placeholder], str] = lambda slot: f":{slot.name}") -> str:
        return "".join(part if isinstance(part, str) else render(part) for part in self.parts)


def statements(sql: str) -> list[Statement]:
    return [Statement(tuple(_parts(tokens))) for tokens in _split(sql) if tokens]


def is_plain_insert(sql: str) -> bool:
    """Whether the statement adds rows, and cannot change or remove any."""
    words = [word for statement in statements(sql) for word in statement.words]
    pairs = set(pairwise(words))
    return (
        ("insert", "into") in pairs
        and ("or", "replace") not in pairs
        and _OTHER_WRITES.isdisjoint(words)
    )


def script_statements(script: str) -> Iterator[str]:
    """The statements of an SQLite script. A trigger is one; BEGIN and COMMIT are left out."""
    pending = ""
    for statement in statements(script):
        pending += statement.text() + ";"
        if sqlite3.complete_statement(pending):
            if not pending.upper().startswith(("BEGIN", "COMMIT")):
                yield pending
            pending = ""
    if pending:
        yield pending


def stay_in_one_file(action: int, *_: str | None) -> int:
    """An SQLite authorizer that denies ATTACH and PRAGMA, which can reach other files."""
    is_denied = action in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA)
    return sqlite3.SQLITE_DENY if is_denied else sqlite3.SQLITE_OK


def preparation_error(database: sqlite3.Connection, sql: str) -> str | None:
    """Why SQLite cannot compile one statement. No value is bound, so none is quoted."""
    nulls = {name: None for statement in statements(sql) for name in statement.parameters}
    try:
        database.execute(f"EXPLAIN {sql}", nulls).close()
    except sqlite3.Error as error:
        return str(error)
    return None


def _split(sql: str) -> Iterator[list[re.Match[str]]]:
    tokens: list[re.Match[str]] = []
    for token in _TOKEN.finditer(sql):
        if token["end"]:
            yield tokens
            tokens = []
        elif not token["space"]:
            tokens.append(token)
    yield tokens


def _parts(tokens: list[re.Match[str]]) -> Iterator[str | Placeholder]:
    for index, token in enumerate(tokens):
        if index and tokens[index - 1].end() < token.start():
            yield " "
        if token["parameter"]:
            following = "".join(f" {later[0]}" for later in tokens[index + 1 : index + 4])
            yield Placeholder(token["parameter"], bool(_NULL_TEST.match(following)))
        else:
            yield token[0]
