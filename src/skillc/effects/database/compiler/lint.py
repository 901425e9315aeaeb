"""Rules for `x-skill.database`. sqlglot is imported only for a skill that has queries."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from skillc.compiler.lint_rule import LintRule, lint_rule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.contract.model import Database
from skillc.core.diagnostics import Severity
from skillc.core.jsonvalue import pointer
from skillc.core.schema.sets import conjuncts
from skillc.effects.database.compiler.query_state import settings_changed
from skillc.effects.database.declaration import queries_of

_IDENTITY = re.compile(r"(role|session_authorization)$|request\.jwt\.")
_COLUMNS = "/x-skill/database/columns"
_SOURCE = re.compile(r"user_id|claims\.\S+")


def _rule(rule_id: str, reason: str, hint: str, severity: Severity = "error") -> LintRule:
    def check(spec: Spec) -> Iterator[Finding]:
        if database := spec.contract.database:
            from skillc.effects.database.compiler.inference import inference_of
            from skillc.effects.database.compiler.invariants import unknown_names

            inferred = inference_of(spec).findings.get(rule_id, [])
            if rule_id == "query-schema":
                catalog = inference_of(spec).catalog
                inferred = [*inferred, *unknown_names(_invariants_as_queries(database), catalog)]
            yield from inferred
            # SQLite and inference may both find an unknown name, and inference says it better.
            explained = {one.pointer for one in inferred if rule_id == "query-schema"}
            check_sql = _checks(spec).get(rule_id, lambda _: ())
            others = list(check_sql(database))
            if database.invariants:  # Some findings are about the schema, and so would come twice.
                more = check_sql(_invariants_as_queries(database))
                others += [one for one in more if one not in others]
            yield from (one for one in others if one.pointer not in explained)

    return LintRule(rule_id, reason, hint, severity, check=check)


def _invariants_as_queries(database: Database) -> Database:
    return replace(database, queries=database.invariants)


def _checks(spec: Spec) -> dict[str, Callable[[Database], Iterable[Finding]]]:
    from skillc.effects.database.compiler import query_portability, query_shape, query_state
    from skillc.effects.database.compiler.schema_files import places_of

    places = places_of(spec)
    return {
        "query-syntax": query_shape.unreadable,
        "query-one-statement": query_shape.several_statements,
        "query-no-ddl": query_shape.not_about_rows,
        "query-parameters": query_shape.mismatched_parameters,
        "query-where": query_shape.without_where,
        "query-columns": query_shape.mismatched_columns,
        "query-schema": query_portability.unknown_names,
        "query-portable": partial(query_portability.differences, places=places),
        "query-may-differ": partial(query_portability.possible_differences, places=places),
        "query-session-state": query_state.session_state,
    }


@lint_rule(
    "from-source",
    "skillc fills a parameter only with what the caller cannot choose.",
    "write x-from: user_id, or x-from: claims.<name>",
)
def from_source(spec: Spec) -> Iterator[Finding]:
    for query in queries_of(spec.contract).values():
        for name, source in query.sources.items():
            at = query.pointer + pointer("params", name, "x-from")
            if not (isinstance(source, str) and _SOURCE.fullmatch(source)):
                yield Finding(at, f"{name} cannot come from {source!r}")
            elif source.split(".")[1:2] == ["user_metadata"]:
                message = "Supabase lets users edit their own user_metadata"
                yield Finding(at, message, "keep the value in app_metadata")


@lint_rule(
    "from-ignored",
    "`x-from` fills a parameter of a query. Anywhere else, the value is not the caller's own.",
    "move it to an entry of database.columns, or of a query's params",
    strictness=True,
)
def from_ignored(spec: Spec) -> Iterator[Finding]:
    queries = queries_of(spec.contract).values()
    schemas = (schema for query in queries for schema in query.params.values())
    columns = (one for one in spec.schemas() if one.pointer.rpartition("/")[0] == _COLUMNS)
    used = {part.pointer for schema in (*schemas, *columns) for part in conjuncts(schema)}
    for _, at, node, _ in spec.sites():
        if "x-from" in node and at not in used:
            yield Finding(at + "/x-from", "x-from has no effect here")


@lint_rule(
    "query-owner",
    "A table with an `x-from` column belongs to its callers, and a query may reach only the "
    "caller's own rows of it.",
    "compare the column with a parameter; if the query is meant to reach other users' rows, "
    "waive this rule on it",
)
def query_owner(spec: Spec) -> Iterator[Finding]:
    if spec.contract.database:
        from skillc.effects.database.compiler.ownership import untied_queries

        yield from untied_queries(spec, spec.contract.database)


@lint_rule(
    "row-security",
    "Policies are PostgreSQL's, and hold only while a query keeps its role and claims.",
    "leave the role and the claims to skillc",
)
def row_security(spec: Spec) -> Iterator[Finding]:
    database, at = spec.contract.database, "/x-skill/database"
    if database is None or database.role is None:
        return
    if database.dialect != "postgres":
        yield Finding(at + "/dialect", "row_security needs PostgreSQL", "set dialect: postgres")
    if database.role in ("none", "postgres", "service_role"):
        message = f"policies do not apply to the role {database.role}"
        yield Finding(at + "/row_security/role", message, "use a role such as authenticated")
    for query in database.queries.values():
        for setting in settings_changed(query.sql):
            if setting.name is None or _IDENTITY.match(setting.name):
                what = setting.name or "a setting whose name is not a literal"
                yield Finding(query.pointer + "/sql", f"query {query.name} changes {what}")


@lint_rule(
    "invariant-reads",
    "An invariant also runs on a live database, so it has no parameters and changes nothing.",
    "write one SELECT that gives the rows that must not exist",
)
def invariant_reads(spec: Spec) -> Iterator[Finding]:
    if (database := spec.contract.database) and database.invariants:
        from skillc.effects.database.compiler.invariants import parameters, writing

        yield from writing(_invariants_as_queries(database))
        yield from parameters(_invariants_as_queries(database))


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
        "write each parameter as :name in the SQL, and list under params only those that it uses",
    ),
    _rule(
        "query-where",
        "An UPDATE or DELETE without WHERE changes every row.",
        "add a WHERE clause",
    ),
    _rule(
        "query-columns",
        "Rows are checked against their columns, so each needs a name and a type.",
        "name computed columns with AS, and declare those that cannot be inferred",
    ),
    _rule(
        "query-schema",
        "A query must fit the tables and columns of the schema.",
        "correct the name, or add it to the schema",
    ),
    _rule(
        "query-types",
        "A declared schema that shares no value with its column refuses every row or parameter.",
        "correct the schema, or leave it out so that it is inferred",
    ),
    _rule(
        "query-row",
        "The columns of a query must fit the model that its `row` names.",
        "make the columns and the model's properties agree",
    ),
    _rule(
        "query-dropped-column",
        "Beside declared `columns`, a column of unknown type does not reach the handler.",
        "declare it, or take it out of the SQL",
        "warning",
    ),
    _rule(
        "database-columns",
        "An entry of `database.columns` that names no column of a table has no effect.",
        "write its key as table.column",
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
    from_source,
    from_ignored,
    query_owner,
    row_security,
    invariant_reads,
)
