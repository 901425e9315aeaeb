"""Finds the type of an expression and whether it can be null, by PostgreSQL's rules."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from skillc.compiler.sql import signatures
from skillc.compiler.sql.calls import Calls
from skillc.compiler.sql.catalog import Catalog, Column, SqlType
from skillc.compiler.sql.parameters import Parameters, UseKind
from skillc.compiler.sql.scope import Field, Rows, Scope, Source, called
from skillc.compiler.sql.type_names import folded, sql_type
from skillc.compiler.sql.values import (
    BOOLEAN,
    NULL,
    TEXT,
    TEXTS,
    UNKNOWN,
    Value,
    boolean,
)
from skillc.core.diagnostics import suggestion

_COMPARISONS: dict[type[exp.Expr], UseKind] = {
    **dict.fromkeys((exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ), "compared"),
    **dict.fromkeys((exp.GT, exp.GTE, exp.LT, exp.LTE), "ordered"),
    **dict.fromkeys(
        (exp.Like, exp.ILike, exp.SimilarTo, exp.RegexpLike, exp.RegexpILike), "matched"
    ),
    **dict.fromkeys((exp.ArrayContainsAll, exp.ArrayContainedBy, exp.ArrayOverlaps), "compared"),
}
_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.Pow: "^",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.DPipe: "||",
    exp.Distance: "<->",
    exp.JSONExtract: "->",
    exp.JSONExtractScalar: "->>",
    exp.JSONBDeleteAtPath: "#-",
    exp.JSONBExtract: "#>",
    exp.JSONBExtractScalar: "#>>",
    exp.JSONBContainsTopKey: "?",
    exp.JSONBContainsAnyTopKeys: "?|",
    exp.JSONBContainsAllTopKeys: "?&",
}
# Functions with their own syntax: the plain name, and the keys of the arguments.
_SPECIAL_CALLS: dict[type[exp.Expr], tuple[str, ...]] = {
    exp.Trim: ("btrim", "this", "expression"),
    exp.StrPosition: ("strpos", "this", "substr"),
    exp.Substring: ("substr", "this", "start", "length"),
    exp.AtTimeZone: ("timezone", "zone", "this"),
}
_CONSTANTS: dict[type[exp.Expr], str] = {
    exp.Boolean: "bool",
    exp.CurrentDate: "date",
    exp.CurrentTimestamp: "timestamptz",
    exp.CurrentTime: "timetz",
    exp.Localtime: "time",
    exp.Localtimestamp: "timestamp",
    **dict.fromkeys((exp.CurrentUser, exp.SessionUser, exp.CurrentRole), "name"),
}
# Names that no table defines.
_IMPLICIT = ("ctid", "xmin", "xmax", "cmin", "cmax", "tableoid", "user", "default")
_JSON = ("json", "jsonb")


class UnknownName(NamedTuple):
    message: str
    hint: str


class Joined(NamedTuple):
    filtered: Sequence[Source]
    """The sources whose rows need a match: both sides of an inner join, and none of a FULL one."""
    pairs: Sequence[tuple[Field, Field]]
    """The columns of USING or NATURAL, on each side."""


class Expressions:
    def __init__(
        self,
        catalog: Catalog,
        parameters: Parameters,
        calls: Calls,
        query: Callable[[exp.Expr, Scope], Rows],
    ) -> None:
        self._catalog, self._parameters, self.query = catalog, parameters, query
        self._calls = calls
        self.unknown_names: list[UnknownName] = []
        self.fields: dict[int, Field] = {}
        """By the id of the node that names each."""
        self.joins: dict[int, Joined] = {}
        """By the id of each join's node."""
        self.stars: dict[int, Sequence[Field]] = {}
        """What each `*` selects, by the id of its node, if all of that is known."""
        self._read: list[Column] = []

    def value(self, node: exp.Expr, scope: Scope) -> Value:
        start = len(self._read)
        found = self._value(node, scope)
        self._read += found.inputs
        return replace(found, inputs=frozenset(self._read[start:]))

    def expect(
        self, node: exp.Expr | None, scope: Scope, type_name: str, kind: UseKind = "argument"
    ) -> Value:
        found = self.value(node, scope) if node else UNKNOWN
        self._parameters.use(found, kind, Value(SqlType(type_name), nullable=False))
        return found

    def report_unknown(self, what: str, name: str, known: Sequence[str]) -> None:
        quoted = [f'write "{other}", with the quotes' for other in known if other.lower() == name]
        hint = quoted[0] if quoted else suggestion(name, set(known))
        self.unknown_names.append(UnknownName(f"there is no {what} {name}", hint))

    def _value(self, node: exp.Expr, scope: Scope) -> Value:
        if kind := _COMPARISONS.get(type(node)):
            return self._comparison(node, kind, scope)
        if operator := _OPERATORS.get(type(node)):
            return self._calls.operator(
                operator, self.value(node.this, scope), self.value(node.expression, scope)
            )
        if constant := _CONSTANTS.get(type(node)):
            return Value(SqlType(constant), nullable=False)
        if special := _SPECIAL_CALLS.get(type(node)):
            return self._special_call(node, special[0], special[1:], scope)
        match node:
            case exp.Column():
                return self._column(node, scope)
            case exp.Placeholder():
                return self._parameters.value(node)
            case exp.Null():
                return NULL
            case exp.Literal() if node.is_number:
                return Value(_number_type(node.name), nullable=False, is_literal=True)
            case exp.Literal() | exp.RawString() | exp.ByteString() | exp.JSONPath():
                return Value(None, False, choices=(node.name,), is_untyped=True, is_literal=True)
            case exp.Paren() | exp.Alias() | exp.Collate() | exp.Escape() | exp.Ordered():
                return self.value(node.this, scope)
            case exp.Neg():
                inner = self.value(node.this, scope)
                return Value(inner.type, inner.nullable, is_literal=inner.is_literal)
            case exp.Cast():
                return self._cast(node, scope)
            case exp.Interval():
                return Value(SqlType("interval"), self.value(node.this, scope).nullable)
            case exp.Extract():
                return Value(SqlType("numeric"), self.value(node.expression, scope).nullable)
            case exp.And() | exp.Or() | exp.Not():
                operands = [node.this] if isinstance(node, exp.Not) else node.flatten(unnest=False)
                return boolean([self.expect(one, scope, "bool") for one in operands])
            case exp.Is():
                return self._is(node, scope)
            case exp.In():
                return self._in(node, scope)
            case exp.Between():
                ends = (node.args["low"], node.args["high"])
                return boolean([self._compare(node.this, end, "ordered", scope) for end in ends])
            case exp.MatchAgainst():
                both = (node.expressions[0], node.this)
                return self._calls.apply("@@", [self.value(one, scope) for one in both])
            case exp.Case():
                return self._case(node, scope)
            case exp.Exists():
                self.query(node.this, scope)
                return Value(BOOLEAN, nullable=False)
            case exp.Query():
                rows = self.query(node, scope)
                return rows.first.settled().or_null(not rows.is_never_empty)
            case exp.Array():
                return self._array(node.expressions, scope)
            case exp.Anonymous() if called(node) == "array":
                return self._array(node.expressions, scope)
            case exp.Bracket():
                return self._subscript(node, scope)
            case (
                exp.Anonymous()
                | exp.Filter()
                | exp.Window()
                | exp.WithinGroup()
                | exp.Dot(expression=exp.Anonymous())
            ):
                return self._function(node, scope)
        for child in node.iter_expressions():
            self.value(child, scope)
        return UNKNOWN

    def _column(self, node: exp.Column, scope: Scope) -> Value:
        source = scope.source(folded(node.args.get("table") or node.this))
        found = [] if node.is_star else scope.find(node)
        if found and len(found) == 1:
            self.fields[id(node)] = found[0]
            return scope.value_of(found[0])
        name = folded(node.this)
        if found:
            hint = "write " + " or ".join(f"{one.source.alias}.{name}" for one in found)
            self.unknown_names.append(UnknownName(f"the column {name} is in several tables", hint))
        elif source and (node.is_star or not node.table):  # A whole row, as in to_jsonb(notes).
            if len(source.fields) == 1 and isinstance(source.node.this, exp.Anonymous):
                return scope.value_of(source.fields[0])  # That of a function is its one value.
            inputs = frozenset().union(*(one.value.inputs for one in source.fields))
            return Value(SqlType("record"), source.is_outer, inputs=inputs)
        elif node.table and not source:
            aliases = {one.alias for level in scope.levels() for one in level.sources} - {""}
            message = f"{node.table} is not one of its tables"
            self.unknown_names.append(UnknownName(message, suggestion(node.table, aliases)))
        elif name in _IMPLICIT and found is not None:
            return Value(nullable=any(one.is_outer for one in scope.sources))
        elif found is not None:
            sources = [source] if source else [s for level in scope.levels() for s in level.sources]
            self.report_unknown("column", name, [one.name for s in sources for one in s.fields])
        return UNKNOWN

    def _cast(self, node: exp.Cast, scope: Scope) -> Value:
        inner, wanted = self.value(node.this, scope), sql_type(node.to, self._catalog)
        # The cast in `:id::text IS NULL OR id = :id` only serves the test, so it counts last.
        is_tested = isinstance(_outer(node), exp.Is)
        target = Value(replace(wanted, length=None, scale=None), False, is_literal=is_tested)
        self._parameters.use(inner, "argument", target)
        # PostgreSQL 18 casts a JSON null to NULL.
        is_from_json = inner.type is not None and inner.type.name in _JSON and not inner.slots
        return Value(
            wanted,
            inner.nullable or (is_from_json and wanted.name not in (*_JSON, *TEXTS)),
            inner.has_null_items
            or inner.is_unknown
            or (inner.is_untyped and "null" in str(inner.choices).lower()),
            slots=tuple(slot._replace(is_cast=True) for slot in inner.slots),
        )

    def _is(self, node: exp.Is, scope: Scope) -> Value:
        if not isinstance(node.expression, exp.Null):
            self.expect(node.this, scope, "bool")
        else:
            is_filter = isinstance(_outer(node), exp.Or) and not node.args.get("negate")
            self._parameters.allow_null(self.value(node.this, scope), optional=is_filter)
        return Value(BOOLEAN, nullable=False)

    def _comparison(self, node: exp.Expr, kind: UseKind, scope: Scope) -> Value:
        right = node.expression
        if isinstance(right, exp.Any | exp.All) or called(right) in ("all", "some"):
            many = right.expressions[0] if called(right) else right.this
            if isinstance(many.unnest(), exp.Query):
                return self._among_rows(node.this, many, kind, scope)
            return self._among_items(node.this, many, kind, scope)
        found = self._compare(node.this, right, kind, scope)
        is_null_safe = isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ)
        return Value(BOOLEAN, nullable=False) if is_null_safe else found

    def _compare(self, left: exp.Expr, right: exp.Expr, kind: UseKind, scope: Scope) -> Value:
        if isinstance(left, exp.Tuple) and isinstance(right, exp.Tuple):
            pairs = zip(left.expressions, right.expressions, strict=False)
            return boolean([self._compare(one, other, kind, scope) for one, other in pairs])
        both = self.value(left, scope), self.value(right, scope)
        if isinstance(left.parent, exp.NullSafeEQ | exp.NullSafeNEQ):
            for one, other in (both, both[::-1]):
                if other.nullable and other.origin:
                    self._parameters.allow_null(one)
        return self._parameters.compare(*both, kind)

    def _among_items(self, left: exp.Expr, array: exp.Expr, kind: UseKind, scope: Scope) -> Value:
        one, many = self.value(left, scope), self.value(array, scope)
        self._parameters.use(
            many, kind, UNKNOWN if one.is_untyped else replace(one.array(), has_null_items=False)
        )
        self._parameters.use(one, kind, many.item())
        return boolean([one, many]).or_null(many.has_null_items)

    def _among_rows(self, left: exp.Expr, query: exp.Expr, kind: UseKind, scope: Scope) -> Value:
        own = [
            self.value(one, scope)
            for one in (left.expressions if isinstance(left, exp.Tuple) else [left])
        ]
        rows = self.query(query, scope)
        pairs = zip(own, () if rows.is_open else rows.columns, strict=False)
        return boolean(
            [self._parameters.compare(one, other.value.settled(), kind) for one, other in pairs]
        ).or_null(rows.is_open)

    def _in(self, node: exp.In, scope: Scope) -> Value:
        if query := node.args.get("query"):
            return self._among_rows(node.this, query, "compared", scope)
        if [type(one) for one in node.expressions] == [exp.Placeholder]:
            return self._among_items(node.this, node.expressions[0], "compared", scope)
        return boolean(
            [self._compare(node.this, one, "compared", scope) for one in node.expressions]
        )

    def _case(self, node: exp.Case, scope: Scope) -> Value:
        results = []
        for branch in node.args["ifs"]:
            if node.this:
                self._compare(node.this, branch.this, "compared", scope)
                results.append(self.value(branch.args["true"], scope))
            else:
                self.expect(branch.this, scope, "bool")
                results.append(self.value(branch.args["true"], scope.where(branch.this)))
                scope = scope.unless(branch.this)
        default = node.args.get("default")
        return self._parameters.choose([self.value(default, scope) if default else NULL, *results])

    def _array(self, items: Sequence[exp.Expr], scope: Scope) -> Value:
        if items and isinstance(items[0], exp.Select | exp.SetOperation):
            return self.query(items[0], scope).first.settled().array()
        if not items:
            return Value(None, False, choices=("{}",), is_untyped=True, is_literal=True)
        return self._parameters.merge([self.value(item, scope) for item in items]).array()

    def _subscript(self, node: exp.Bracket, scope: Scope) -> Value:
        whole, index = self.value(node.this, scope), node.expressions[0]
        if whole.type and whole.type.name == "jsonb" and not whole.type.dimensions:
            self.value(index, scope)
            return Value(whole.type)
        if isinstance(index, exp.Slice):
            ends = [self.expect(end, scope, "int4") for end in index.iter_expressions()]
            return replace(whole, origin=None, slots=()).or_null(any(end.nullable for end in ends))
        self.expect(index, scope, "int4")
        # The items of a[1][2] are those of a[1].
        return (whole if isinstance(node.this, exp.Bracket) else whole.item()).or_null()

    def _special_call(self, node: exp.Expr, name: str, keys: Sequence[str], scope: Scope) -> Value:
        arguments = [self.value(node.args[key], scope) for key in keys if node.args.get(key)]
        if name == "substr" and len(arguments) > 1:
            start = arguments[1]
            if (start.is_untyped and start.is_literal) or (start.type and start.type.name in TEXTS):
                return Value(TEXT)  # It is a pattern, which may not match.
        return self._calls.apply(name, arguments)

    def _function(self, node: exp.Expr, scope: Scope) -> Value:
        has_rows, ordered = scope.is_grouped, []
        if isinstance(node, exp.Window):
            has_rows, node = self.window(node, scope), node.this
        if isinstance(node, exp.Filter):
            self.expect(node.expression.this, scope, "bool")
            has_rows, scope, node = False, scope.where(node.expression), node.this
        if isinstance(node, exp.WithinGroup):
            ordered, node = node.expression.expressions, node.this
        name = self.function_name(node)
        node = node.expression if isinstance(node, exp.Dot) else node
        arguments = self._arguments(node, name, scope) + [self.value(one, scope) for one in ordered]
        if name == "count":
            return Value(SqlType("int8"), nullable=False)
        if ordered:
            return self._calls.ordered_set(name, arguments).or_null(not has_rows)
        needs_rows = name in signatures.AGGREGATES or name in ("first_value", "last_value")
        return self._calls.function(name, arguments).or_null(needs_rows and not has_rows)

    def function_name(self, node: exp.Expr) -> str:
        """Empty for one of the schema's own, which may replace or overload a built-in one."""
        schema = ""
        if isinstance(node, exp.Dot):
            schema, node = node.this.name.lower(), node.expression
        if schema not in ("", "pg_catalog", "extensions", "public"):
            return f"{schema}.{called(node)}"
        return "" if called(node) in self._catalog.functions else called(node)

    def _arguments(self, node: exp.Expr, name: str, scope: Scope) -> list[Value]:
        found = []
        for argument in node.expressions:
            if isinstance(argument, exp.Order):
                for key in argument.expressions:
                    self.value(key, scope)
                argument = argument.this
            if isinstance(argument, exp.Kwarg) and name == "make_interval":
                part = "float8" if argument.this.name.lower() == "secs" else "int4"
                given = self.expect(argument.expression, scope, part)
                found.append(Value(SqlType("int4"), given.nullable))
            else:
                listed = argument.expressions if isinstance(argument, exp.Distinct) else [argument]
                found += (self.value(one, scope) for one in listed)
        return found

    def window(self, node: exp.Window, scope: Scope) -> bool:
        """Reads a window, and says whether its frame always holds the current row."""
        order, frame = node.args.get("order"), node.args.get("spec")
        for key in [*(node.args.get("partition_by") or ()), *(order.expressions if order else ())]:
            self.value(key, scope)
        if frame and frame.text("kind").lower() != "range":
            for end in frame.iter_expressions():
                self.expect(end, scope, "int8", "count")
        select = node.find_ancestor(exp.Select)
        named = select.args.get("windows") if select and node.args.get("alias") else None
        frames = filter(None, (one.args.get("spec") for one in [node, *(named or ())]))
        return not any(
            one.args.get("exclude")
            or one.text("start_side").lower() == "following"
            or one.text("end_side").lower() == "preceding"
            for one in frames
        )


def _outer(node: exp.Expr) -> exp.Expr | None:
    return _outer(node.parent) if isinstance(node.parent, exp.Paren) else node.parent


def _number_type(text: str) -> SqlType:
    if not text.isdigit() or len(text) > 19 or int(text) >= 2**63:
        return SqlType("numeric")
    return SqlType("int4" if int(text) < 2**31 else "int8")
