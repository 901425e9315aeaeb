"""Rules for `x-skill.database`. sqlglot is imported only for a skill that has queries."""

from collections.abc import Callable, Iterable, Iterator

from skillc.compiler.lint.rule import LintRule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.contract.model import Database
from skillc.core.diagnostics import Severity


def _rule(rule_id: str, reason: str, hint: str, severity: Severity = "error") -> LintRule:
    def check(spec: Spec) -> Iterator[Finding]:
        if database := spec.contract.database:
            yield from _checks()[rule_id](database)

    return LintRule(rule_id, reason, hint, severity, check=check)


def _checks() -> dict[str, Callable[[Database], Iterable[Finding]]]:
    from skillc.effects.database.compiler import query_portability, query_shape, query_state

    return {
        "query-syntax": query_shape.unreadable,
        "query-one-statement": query_shape.several_statements,
        "query-no-ddl": query_shape.not_about_rows,
        "query-parameters": query_shape.mismatched_parameters,
        "query-where": query_shape.without_where,
        "query-columns": query_shape.mismatched_columns,
        "query-schema": query_portability.unknown_names,
        "query-portable": query_portability.differences,
        "query-may-differ": query_portability.possible_differences,
        "query-session-state": query_state.session_state,
    }


RULES = (
    _rule(
        "query-syntax",
        "A query that cannot be parsed cannot be checked.",
        "write it as PostgreSQL would take it, with :name for each parameter; "
        "if it is valid, waive this rule, and it counts as a write",
    ),
    _rule(
        "query-one-statement",
        "Each query is checked, classified and logged as one action.",
        "declare one query for each statement, and join them with ctx.db.transaction()",
    ),
    _rule(
        "query-no-ddl",
        "A skill works on rows. It never changes the schema, the session or privileges.",
        "use SELECT, INSERT, UPDATE or DELETE, and put definitions in the schema file",
    ),
    _rule(
        "query-parameters",
        "Every value is bound by name and checked against its schema.",
        "write each parameter as :name in the SQL, and list the same names under params",
    ),
    _rule(
        "query-where",
        "An UPDATE or DELETE without WHERE changes every row.",
        "add a WHERE clause",
    ),
    _rule(
        "query-columns",
        "Rows are checked against their declared columns, so the query must give those.",
        "give rows and columns together, and name computed columns with AS",
    ),
    _rule(
        "query-schema",
        "A portable query must fit the tables in the schema file.",
        "correct the name, or add it to the schema file",
    ),
    _rule(
        "query-portable",
        "Portable SQL must mean the same on SQLite and on PostgreSQL.",
        "rewrite it, or set x-skill.database.dialect to postgres",
    ),
    _rule(
        "query-may-differ",
        "Some portable definitions behave alike on both databases only for some values.",
        "change the definition, or set x-skill.database.dialect to postgres",
        "warning",
    ),
    _rule(
        "query-session-state",
        "Connections are shared, so the next caller meets a setting or a lock that outlives its "
        "transaction.",
        "use what ends with the transaction, such as SET LOCAL",
    ),
)
