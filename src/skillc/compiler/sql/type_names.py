"""Turns the names and types in sqlglot's trees into those of the catalog."""

from dataclasses import replace

from sqlglot import exp

from skillc.compiler.sql.catalog import DEFAULT_SCHEMA, Catalog, Name, SqlType

SERIALS = (exp.DType.SMALLSERIAL, exp.DType.SERIAL, exp.DType.BIGSERIAL)
# From sqlglot's name to PostgreSQL's, where they differ. BLOB and DATETIME are SQLite's.
_PG_NAMES = {
    "smallint": "int2",
    "smallserial": "int2",
    "int": "int4",
    "serial": "int4",
    "bigint": "int8",
    "bigserial": "int8",
    "float": "float4",
    "double": "float8",
    "decimal": "numeric",
    "boolean": "bool",
    "char": "bpchar",
    "nchar": "bpchar",
    "varbinary": "bytea",
    "blob": "bytea",
}


def folded(identifier: exp.Expr) -> str:
    """An identifier as PostgreSQL stores it."""
    return identifier.name if identifier.args.get("quoted") else identifier.name.lower()


def table_name(table: exp.Table) -> Name:
    schema = table.args.get("db")
    return Name(folded(schema) if schema else DEFAULT_SCHEMA, folded(table.this))


def sql_type(written: exp.Expr, catalog: Catalog) -> SqlType:
    if not isinstance(written, exp.DataType):
        return SqlType(written.name.lower())
    if written.this == exp.DType.ARRAY and written.expressions:
        item = sql_type(written.expressions[0], catalog)
        return replace(item, dimensions=item.dimensions + 1)
    if written.this == exp.DType.USERDEFINED:
        return _user_defined(written.args["kind"], catalog)
    if not isinstance(written.this, exp.DType):
        is_interval = isinstance(written.this, exp.Interval)
        return SqlType("interval" if is_interval else str(written.this).lower())
    name = _PG_NAMES.get(written.this.name.lower(), written.this.name.lower())
    sizes = [int(size.name) for size in written.expressions if size.name.isdigit()]
    if name == "bpchar" and written.this != exp.DType.BPCHAR:
        sizes = sizes or [1]
    if name == "float8" and sizes and sizes[0] <= 24:  # float(p)
        name = "float4"
    if not sizes or name not in ("varchar", "bpchar", "numeric"):
        return SqlType(name)
    return SqlType(name, sizes[0], [*sizes, 0][1] if name == "numeric" else None)


def _user_defined(written: exp.Expr | str, catalog: Catalog) -> SqlType:
    if isinstance(written, str):
        parts = written.lower().split(".")
    else:
        parts = [folded(part) for part in written.find_all(exp.Identifier, bfs=False)]
    name = Name(*[DEFAULT_SCHEMA, *parts][-2:])
    if domain := catalog.domains.get(name):
        return replace(domain.base, domain=domain)
    return SqlType(name.name, enum=catalog.enums.get(name))
