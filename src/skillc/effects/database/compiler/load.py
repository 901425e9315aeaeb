"""Completes `x-skill.database`: its dialect, the text of its files, and which queries write."""

from skillc.compiler.spec.load import Loading
from skillc.compiler.spec.validation import mapping_at

_AT = "/x-skill/database"


def complete(loading: Loading) -> None:
    database = mapping_at(loading.skill, "database")
    queries = mapping_at(database, "queries")
    loading.check_names(queries, f"{_AT}/queries")
    database.setdefault("dialect", "postgres" if "row_security" in database else "portable")
    loading.include_text(database, _AT, "schema", "ddl")
    loading.include_text(database, _AT, "seed", "seed_sql")
    if queries and not loading.files.errors:
        from skillc.compiler.spec.sql import writes  # sqlglot is slow to import.

        for query in queries.values():
            query["writes"] = query.get("writes") or writes(query["sql"], database["dialect"])
