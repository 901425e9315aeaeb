"""Reads CREATE TABLE and CREATE TYPE ... AS ENUM into a catalog."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from skillc.compiler.sql.catalog import Catalog, Column, Enum, Table, View
from skillc.compiler.sql.type_names import SERIALS, folded, sql_type, table_name
from skillc.core.sql import statements


def read_catalog(script: str) -> Catalog:
    catalog = Catalog()
    for statement in statements(script):
        try:
            tree = sqlglot.parse_one(statement.text(), read="postgres")
        except SqlglotError:
            continue
        if isinstance(tree, exp.Alter) and (altered := catalog.tables.get(table_name(tree.this))):
            altered.is_followed = False
        if not isinstance(tree, exp.Create):
            continue
        if tree.kind == "TABLE" and isinstance(tree.this, exp.Schema):
            table = _table(tree.this, catalog)
            catalog.tables[table.name] = table
        elif tree.kind == "FUNCTION":
            catalog.functions.add(next(tree.find_all(exp.Table)).name.lower())
        elif tree.kind == "VIEW":
            name = table_name(next(tree.find_all(exp.Table, bfs=False)))
            columns = tuple(map(folded, tree.this.expressions))
            view = View(tree.expression.sql("postgres"), columns, catalog.snapshot(catalog.tables))
            catalog.tables[name] = Table(name, view=view)
        elif tree.kind == "TYPE" and isinstance(tree.expression, exp.DataType):
            name = table_name(tree.this)
            catalog.enums[name] = Enum(name, [v.name for v in tree.expression.expressions])
    return catalog


def _table(definition: exp.Schema, catalog: Catalog) -> Table:
    table = Table(table_name(definition.this))
    for part in definition.expressions:
        if isinstance(part, exp.ColumnDef):
            column = _column(part, catalog)
            table.columns[column.name] = column
            if part.find(exp.PrimaryKeyColumnConstraint):
                table.primary_key = (column.name,)
        elif key := part.find(exp.PrimaryKey):
            table.primary_key = tuple(folded(name) for name in key.expressions)
    for name in table.primary_key:
        table.columns[name].not_null = True
    return table


def _column(definition: exp.ColumnDef, catalog: Catalog) -> Column:
    kind = definition.kind
    column = Column(folded(definition.this), sql_type(kind, catalog) if kind else None)
    if kind and kind.this in SERIALS:
        column.not_null, column.default = True, "nextval()"
    for constraint in (c.kind for c in definition.constraints):
        match constraint:
            case exp.NotNullColumnConstraint():
                column.not_null = not constraint.args.get("allow_null")
            case exp.DefaultColumnConstraint():
                column.default = constraint.this.sql("postgres")
            case exp.GeneratedAsIdentityColumnConstraint():
                column.not_null = True
                column.identity = "always" if constraint.this else "by default"
            case exp.ComputedColumnConstraint():
                column.is_generated = True
            case exp.CheckColumnConstraint(this=exp.In(this=exp.Column(), expressions=values)):
                if all(value.is_string for value in values):
                    column.values = tuple(value.name for value in values)
    return column
