"""Parses a query into a tree that keeps the names of its functions and parameters."""

import logging
import re
from functools import lru_cache

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.postgres import PostgresParser

from skillc.core.sql import statements

# sqlglot cannot parse OVERRIDING or most extension operators, and takes <=> for a comparison.
_UNKNOWN_TO_SQLGLOT = re.compile(
    r"""('[^']*'|"[^"]*")|(?P<operator><[#+~%=]>|<<?%|%>>?)|\bOVERRIDING (?:SYSTEM|USER) VALUE\b""",
    re.IGNORECASE,
)
_OWN_SYNTAX = ("CAST", "EXTRACT", "OVERLAY", "POSITION", "SUBSTRING", "TRIM")

# sqlglot logs a warning for SQL that it cannot parse. Lint reports that with a position instead.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class UnreadableSql(ValueError):
    pass


class _AsWritten(Postgres):
    """sqlglot rewrites calls in order to translate them. Here each stays an `exp.Anonymous`."""

    class Parser(PostgresParser):
        FUNCTIONS = {}  # noqa: RUF012
        FUNCTION_PARSERS = {name: PostgresParser.FUNCTION_PARSERS[name] for name in _OWN_SYNTAX}  # noqa: RUF012
        LAMBDAS = {TokenType.FARROW: PostgresParser.LAMBDAS[TokenType.FARROW]}  # noqa: RUF012


@lru_cache(maxsize=1024)
def parse_as_written(sql: str) -> exp.Expr:
    """The tree of one statement. It is cached, so do not change it."""
    found = statements(sql)
    if len(found) != 1:
        raise UnreadableSql("it is not one statement")
    # The underscore keeps a name such as :from from being read as a keyword.
    tree = parse_text(found[0].text(lambda slot: f":_{slot.name}"), _AsWritten)
    for node in tree.find_all(exp.Placeholder):
        node.set("this", node.name.removeprefix("_"))
    return tree


def parse_text(text: str, dialect: type[Postgres] = Postgres) -> exp.Expr:
    """Portable SQL is a subset of PostgreSQL's. Lint also checks it with SQLite itself."""
    text = _UNKNOWN_TO_SQLGLOT.sub(
        lambda found: "<->" if found["operator"] else found[1] or "", text
    )
    try:
        return sqlglot.parse_one(text, read=dialect)
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise UnreadableSql(f"syntax error near {near!r}" if near else "syntax error") from None
    except SqlglotError:
        raise UnreadableSql("a quote or a comment is not closed") from None
    except RecursionError:
        raise UnreadableSql("it is nested too deeply") from None
