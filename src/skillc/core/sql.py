"""Splits SQL into statements and `:name` parameters, without a parser, for lint and for serving."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

_TOKEN = re.compile(
    r"""
      (?P<space> \s+ | --[^\n]* | (?P<comment> /\*.*?\*/ ) )
    | (?P<end> ; )
    | (?<![\w\])]) : (?P<parameter> [^\W\d]\w* )
    | [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*"
    | (?P<tag> \$(?:[^\W\d]\w*)?\$ ) .*? (?P=tag)
    | :: | \w[\w$]* | .
    """,
    re.VERBOSE | re.DOTALL,
)
_OTHER_WRITES = frozenset({"update", "delete", "merge", "setval", "pg_notify"})
_NOT_FOR_SQLITE = re.compile(
    r"(BEGIN|COMMIT|START|GRANT|REVOKE|COMMENT|SET|RESET)\b"
    r"|(CREATE( OR REPLACE)?|ALTER|DROP) (FUNCTION|PROCEDURE|POLICY|EXTENSION|ROLE|DEFAULT)\b"
    r"|ALTER TABLE \S+ (OWNER TO \S+|\w+ ROW LEVEL SECURITY ?;)$",
    re.IGNORECASE,
)
_CONCURRENTLY = re.compile(r"^(\w+ (?:UNIQUE )?INDEX) CONCURRENTLY\b", re.IGNORECASE)
_COMMENT_MARK = re.compile(r"/\*|\*/")

Place = Literal["value", "null_test", "cast", "in", "among_in"]
"""Where a parameter is: `:name IS NULL`, in a cast, `IN (:name)` or `IN (:name, ...)`."""


@dataclass(frozen=True)
class Placeholder:
    name: str
    place: Place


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

    def placed(self, place: Place) -> list[str]:
        """The names of the parameters that stand in such a place."""
        slots = (part for part in self.parts if isinstance(part, Placeholder))
        return list(dict.fromkeys(slot.name for slot in slots if slot.place == place))

    def text(self, render: Callable[[Placeholder], str] = lambda slot: f":{slot.name}") -> str:
        return "".join(part if isinstance(part, str) else render(part) for part in self.parts)


def statements(sql: str) -> list[Statement]:
    return [Statement(tuple(_parts(found))) for found in _split(sql) if found]


def has_unclosed_comment(sql: str) -> bool:
    """Whether PostgreSQL, where block comments nest, finds no end to one of them."""
    return not all(nests for _, nests in tokens(sql))


def column_positions(names: Sequence[str], declared: str) -> list[int]:
    """Where a result has the declared column. PostgreSQL folds unquoted names to lower case."""
    exact = [index for index, name in enumerate(names) if name == declared]
    return exact or [index for index, name in enumerate(names) if name.lower() == declared.lower()]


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
    """The statements of an SQLite script. A trigger is one.

    BEGIN and COMMIT are left out, and so is what only PostgreSQL has and shapes no table.
    """
    pending = ""
    for statement in statements(script):
        pending += statement.text() + ";"
        if sqlite3.complete_statement(pending):
            if not _NOT_FOR_SQLITE.match(pending):
                yield _CONCURRENTLY.sub(r"\1", pending)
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


def tokens(sql: str) -> Iterator[tuple[re.Match[str], bool]]:
    """Each token, and whether block comments still nest.

    They do until one has no end that way. From there on they are read as SQLite reads them.
    """
    position, nests = 0, True
    while token := _TOKEN.match(sql, position):
        position = token.end()
        if token["comment"] and nests:
            end = _nested_comment_end(sql, token.start())
            position, nests = end or position, end is not None
        yield token, nests


def _nested_comment_end(sql: str, start: int) -> int | None:
    depth = 0
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return None


def _split(sql: str) -> Iterator[list[re.Match[str]]]:
    found: list[re.Match[str]] = []
    for token, _ in tokens(sql):
        if token["end"]:
            yield found
            found = []
        elif not token["space"]:
            found.append(token)
    yield found


def _parts(tokens: list[re.Match[str]]) -> Iterator[str | Placeholder]:
    words = [*(token[0].lower() for token in tokens), "", ""]
    in_list = [False]  # For each open bracket, whether it holds the values of an IN.
    for index, token in enumerate(tokens):
        if index and tokens[index - 1].end() < token.start():
            yield " "
        if token[0] in ("(", "["):
            previous, following = words[index - 1], words[index + 1]
            opens_list = previous == "in" or (previous in ("(", ",") and in_list[-1])
            in_list.append(opens_list and following not in ("select", "with"))
        elif token[0] in (")", "]") and len(in_list) > 1:
            in_list.pop()
        name = token["parameter"]
        yield Placeholder(name, _place(words, index, in_list[-1])) if name else token[0]


def _place(words: list[str], index: int, is_in_list: bool) -> Place:
    match words[index - 2], words[index - 1], *words[index + 1 : index + 4]:
        case [_, _, "is", "null", *_] | [_, _, "is", "not", "null"]:
            return "null_test"
        case [_, _, "::", *_] | ["cast", "(", "as", *_]:
            return "cast"
        case ["in", "(", ")", *_]:
            return "in"
        case [_, "(" | ",", ")" | ",", *_] if is_in_list:
            return "among_in"
    return "value"
