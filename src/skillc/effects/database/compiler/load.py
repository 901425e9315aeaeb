"""Completes `x-skill.database`: its dialect, its files, its types and which queries write."""

from skillc.compiler.spec.load import Loading
from skillc.compiler.spec.validation import mapping_at

_AT = "/x-skill/database"


def complete(loading: Loading) -> None:
    database = mapping_at(loading.skill, "database")
    queries = mapping_at(database, "queries")
    loading.check_names(queries, f"{_AT}/queries")
    database.setdefault("dialect", "postgres" if "row_security" in database else "portable")
    catalog = None
    if "schema" in database:
        from skillc.effects.database.compiler.schema_files import include_schema

        catalog = include_schema(loading, database)
    loading.include_text(database, _AT, "seed", "seed_sql")
    if (queries or "columns" in database) and not loading.files.errors:
        from skillc.compiler.spec.sql import writes  # sqlglot is slow to import.
        from skillc.effects.database.compiler.inference import infer

        for query in queries.values():
            query["writes"] = query.get("writes") or writes(query["sql"])
        loading.analyses["database"] = infer(loading.document, catalog)
