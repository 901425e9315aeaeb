"""Parses a declared query with sqlglot, and decides whether it writes."""

from functools import lru_cache

from sqlglot import exp

from skillc.compiler.sql.syntax import UnreadableSql, parse_text
from skillc.core.sql import statements

CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
READS = (exp.Query, exp.Values)
# These functions fail in a read-only transaction, or have effects outside it.
_WRITING_FUNCTIONS = frozenset({"nextval", "setval", "pg_notify"})


@lru_cache(maxsize=1024)
def parse(sql: str) -> tuple[exp.Expr, ...]:
    """Returns one tree for each statement. The trees are cached, so do not change them."""
    return tuple(parse_text(statement.text(lambda _: "$1")) for statement in statements(sql))


def writes(sql: str) -> bool:
    """A query counts as a write unless it is known to only read, in either dialect."""
    try:
        trees = parse(sql)
    except UnreadableSql:
        return True
    return len(trees) != 1 or not _only_reads(trees[0])


def _only_reads(tree: exp.Expr) -> bool:
    return (
        isinstance(tree, READS)
        and tree.find(*CHANGES, exp.Into, exp.Lock) is None
        and _WRITING_FUNCTIONS.isdisjoint(f.name.lower() for f in tree.find_all(exp.Anonymous))
    )
