"""The parts of a statement that only SQLite accepts, or that give another result on PostgreSQL."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

_Type = exp.DataType.Type

CENTS = "keep money as integer cents, and do other decimal arithmetic in the handler"
CAST_TYPES = {_Type.INT, _Type.BIGINT, _Type.TEXT, _Type.VARCHAR, _Type.DOUBLE}

_FUNCTIONS = (
    *(exp.Connector, exp.Case, exp.If, exp.Exists, exp.Cast, exp.Coalesce, exp.Nullif),
    *(exp.Count, exp.Sum, exp.Avg, exp.Min, exp.Max, exp.Abs),
    *(exp.CurrentDate, exp.CurrentTimestamp),
    *(exp.Length, exp.Lower, exp.Upper, exp.Trim, exp.Replace, exp.Substring),
    *(exp.RowNumber, exp.Rank, exp.DenseRank, exp.Ntile, exp.Lag, exp.Lead),
    *(exp.FirstValue, exp.LastValue),
)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Sum)


def unportable(tree: exp.Expr, columns: Sequence[exp.ColumnDef]) -> Iterator[tuple[str, str]]:
    """What is wrong, and a hint."""
    decimals, integers = _named(columns, _Type.DECIMAL), _named(columns, _Type.INT, _Type.BIGINT)
    # Columns go by name alone, and two tables may give one name different types.
    booleans = _named(columns, _Type.BOOLEAN) - integers
    doubles = _named(columns, _Type.DOUBLE) - decimals - integers
    yield from _lenient_names(tree, {each.name.lower() for each in columns})
    for node in tree.walk():
        if isinstance(node, exp.Avg) and not _is_double(node.this, doubles):
            yield "NUMERIC arithmetic", "write AVG(CAST(... AS DOUBLE PRECISION))"
        elif isinstance(node, exp.Round) or (
            isinstance(node, _ARITHMETIC)
            and not _is_double(node, doubles)
            and any(_is_decimal(n, decimals) for n in node.walk())
        ):
            yield "NUMERIC arithmetic", CENTS
        elif isinstance(node, exp.Cast) and node.to.this not in CAST_TYPES:
            yield f"a CAST to {node.to.sql('postgres')}", ""
        elif isinstance(node, exp.Func) and not isinstance(node, _FUNCTIONS):
            yield node.sql("postgres").partition("(")[0].replace("$1", "?"), ""
        elif isinstance(node, exp.Min | exp.Max) and node.expressions:
            yield f"{node.sql_name()} of several values", "use CASE"
        elif isinstance(node, exp.Is) and not isinstance(node.expression, exp.Null | exp.Boolean):
            yield "IS between values", "use IS NOT DISTINCT FROM"
        elif not booleans.isdisjoint(_given_numbers(node)):
            yield "a number for a boolean", "use TRUE or FALSE"
        elif isinstance(node, exp.Update | exp.Delete) and node.args.get("limit"):
            yield f"LIMIT in {node.key.upper()}", "choose the rows in a subquery"
        elif isinstance(node, exp.From | exp.Join) and isinstance(node.this.this, exp.Query):
            if not node.this.alias:
                yield "a subquery without a name", "add AS and a name"
        elif isinstance(node, exp.StrictProperty | exp.Glob | exp.Interval):
            yield node.key.removesuffix("property").upper(), ""


def _is_double(node: exp.Expr, doubles: frozenset[str]) -> bool:
    """With one double in it, both databases compute in doubles."""
    match node:
        case exp.Cast():
            return node.is_type(_Type.DOUBLE)
        case exp.Column():
            return node.name.lower() in doubles
        case exp.Add() | exp.Sub() | exp.Mul() | exp.Div() | exp.Coalesce():
            return any(_is_double(operand, doubles) for operand in node.iter_expressions())
        case exp.Paren() | exp.Neg() | exp.Abs() | exp.Sum() | exp.Avg() | exp.Min() | exp.Max():
            return _is_double(node.this, doubles)
    return False


def _is_decimal(node: exp.Expr, decimals: frozenset[str]) -> bool:
    if isinstance(node, exp.Column):
        return node.name.lower() in decimals
    return isinstance(node, exp.Literal) and node.is_number and not node.is_int


def _lenient_names(tree: exp.Expr, stored: set[str]) -> Iterator[tuple[str, str]]:
    """Names that SQLite resolves and PostgreSQL does not."""
    named = stored | {
        name.lower() for each in tree.find_all(exp.TableAlias) for name in map(str, each.columns)
    }
    aliases = list(tree.find_all(exp.Alias))
    for column in (each for each in tree.find_all(exp.Column) if not each.table):
        name = column.name.lower()
        clause = column.find_ancestor(exp.Select, exp.OnConflict, exp.Where, exp.Having)
        makers = [each.parent for each in aliases if each.alias.lower() == name]
        is_alias = stored and name not in named and len(makers) == 1
        if _is_read_in_upsert(column):
            yield f"{column.name} without its table in DO UPDATE", "write table.column"
        elif is_alias and isinstance(clause, exp.Where | exp.Having) and makers[0] is clause.parent:
            yield f"the alias {column.name} in {clause.key.upper()}", "repeat its expression"


def _is_read_in_upsert(column: exp.Column) -> bool:
    upsert = column.find_ancestor(exp.Select, exp.OnConflict)
    if not isinstance(upsert, exp.OnConflict):
        return False
    read = [*(each.expression for each in upsert.expressions), upsert.args.get("where")]
    return any(node is column for each in read if each for node in each.walk())


def _given_numbers(node: exp.Expr) -> list[str]:
    """The columns that are compared with a literal number, or set to one."""
    pairs = []
    if isinstance(node, exp.EQ | exp.NEQ) and isinstance(node.this, exp.Column):
        pairs = [(node.this, node.expression)]
    elif isinstance(node, exp.Insert) and isinstance(node.expression, exp.Values):
        for row in node.expression.expressions:
            pairs += zip(node.this.expressions, row.expressions, strict=False)
    return [column.name.lower() for column, value in pairs if value.is_number]


def _named(columns: Sequence[exp.ColumnDef], *kinds: object) -> frozenset[str]:
    return frozenset(each.name.lower() for each in columns if each.args["kind"].this in kinds)
