"""Parses a declared query with sqlglot, and decides whether it writes."""

import logging
import re
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from skillc.core.sql import statements

CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
READS = (exp.Query, exp.Values)
# These functions fail in a read-only transaction, or have effects outside it.
_WRITING_FUNCTIONS = frozenset({"nextval", "setval", "pg_notify"})
# sqlglot cannot parse OVERRIDING or extension operators. Neither changes what is read or written.
_UNKNOWN_TO_SQLGLOT = re.compile(
    r"""('[^']*'|"[^"]*")|(?P<operator><[#+~%]>|<<?%|%>>?)|\bOVERRIDING (?:SYSTEM|USER) VALUE\b""",
    re.IGNORECASE,
)

# sqlglot logs a warning for SQL that it cannot parse. Lint reports that with a position instead.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class UnreadableSql(ValueError):
    pass


@lru_cache(maxsize=1024)
def parse(sql: str) -> tuple[exp.Expr, ...]:
    """Returns one tree for each statement. The trees are cached, so do not change them."""
    return tuple(_parse(statement.text(lambda _: "$1")) for statement in statements(sql))


def writes(sql: str, dialect: str) -> bool:
    """A query counts as a write unless it is known to only read, in either dialect."""
    try:
        trees = parse(sql)
    except UnreadableSql:
        return True
    return len(trees) != 1 or not _only_reads(trees[0])


def _parse(text: str) -> exp.Expr:
    text = _UNKNOWN_TO_SQLGLOT.sub(lambda found: "+" if found["operator"] else found[1] or "", text)
    try:
        # Portable SQL is a subset of PostgreSQL's. Lint also checks it with SQLite itself.
        return sqlglot.parse_one(text, read="postgres")
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise UnreadableSql(f"syntax error near {near!r}" if near else "syntax error") from None
    except SqlglotError:
        raise UnreadableSql("a quote or a comment is not closed") from None
    except RecursionError:
        raise UnreadableSql("it is nested too deeply") from None


def _only_reads(tree: exp.Expr) -> bool:
    return (
        isinstance(tree, READS)
        and tree.find(*CHANGES, exp.Into, exp.Lock) is None
        and _WRITING_FUNCTIONS.isdisjoint(f.name.lower() for f in tree.find_all(exp.Anonymous))
    )
