"""Resolves INSERT, UPDATE, DELETE and MERGE."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from skillc.compiler.sql.expressions import Expressions
from skillc.compiler.sql.outputs import outputs
from skillc.compiler.sql.parameters import Parameters
from skillc.compiler.sql.scope import Output, Rows, Scope, Source
from skillc.compiler.sql.sources import Sources
from skillc.compiler.sql.type_names import folded
from skillc.compiler.sql.values import UNKNOWN, Value


class Changes:
    def __init__(self, sources: Sources, expressions: Expressions, parameters: Parameters) -> None:
        self._sources, self._expressions, self._parameters = sources, expressions, parameters

    def insert(self, node: exp.Insert, outer: Scope) -> Rows:
        listed = node.this.expressions if isinstance(node.this, exp.Schema) else []
        table = node.this.this if isinstance(node.this, exp.Schema) else node.this
        alias = table.args.get("alias")
        # sqlglot takes the column list for a part of the alias.
        listed = listed or (alias.columns if alias else [])
        target, scope = self._sources.target(table, outer)
        columns = [self._stored(target, name) for name in listed] or [
            one.value for one in target.fields
        ]
        if isinstance(given := node.expression, exp.Values):
            for row in given.expressions:
                self._store(
                    [self._expressions.value(one, outer) for one in row.expressions], columns
                )
        elif given and not (selected := self._expressions.query(given, outer)).is_open:
            self._store([one.value for one in selected.columns], columns)
        if conflict := node.args.get("conflict"):
            for key in conflict.args.get("conflict_keys") or ():
                self._expressions.value(key, scope)
            rows = Rows([Output(one.name, one.value) for one in target.fields], target.is_open)
            excluded = self._sources.add("excluded", conflict, None, rows)
            both = replace(scope, sources=[target, excluded])
            self._assign(conflict.expressions, target, both)
            for condition in filter(None, map(conflict.args.get, ("index_predicate", "where"))):
                self._expressions.expect(condition.this, both, "bool")
        return self._returning(node, scope)

    def update_or_delete(self, node: exp.Expr, outer: Scope) -> Rows:
        target, scope = self._sources.target(node.this, outer)
        clause, where = node.args.get("from_"), node.args.get("where")
        scope = self._sources.read([clause.this] if clause else node.args.get("using") or [], scope)
        self._expressions.expect(where and where.this, scope, "bool")
        known = scope.not_null_if(where)
        # What the condition says about a changed row may not hold after the change.
        kept = known if isinstance(node, exp.Delete) else known.difference(target.fields)
        rows = self._returning(node, replace(scope, not_null=scope.not_null | kept))
        self._assign(node.expressions, target, scope)
        return rows

    def merge(self, node: exp.Merge, outer: Scope) -> Rows:
        target, scope = self._sources.target(node.this, outer)
        given = self._sources.read([node.args["using"]], outer)
        scope = given.beside(scope)
        self._expressions.expect(node.args.get("on"), scope, "bool")
        for when in node.args["whens"].expressions:
            seen = scope if when.args.get("matched") or when.args.get("source") else given
            self._expressions.expect(when.args.get("condition"), seen, "bool")
            if isinstance(action := when.args["then"], exp.Update):
                self._assign(action.expressions, target, seen)
            elif isinstance(action, exp.Insert) and isinstance(action.expression, exp.Tuple):
                named = (
                    [self._stored(target, one.this) for one in action.this.expressions]
                    if action.this
                    else []
                )
                values = [
                    self._expressions.value(one, seen) for one in action.expression.expressions
                ]
                self._store(values, named or [one.value for one in target.fields])
        for source in given.sources:
            source.is_outer = True
        return self._returning(node, scope)

    def _assign(self, assignments: Sequence[exp.Expr], target: Source, scope: Scope) -> None:
        for assignment in assignments:
            left, right = assignment.this, assignment.expression
            if not isinstance(assignment, exp.EQ):
                # sqlglot reads `SET a = b OR c` as `(a = b) OR c`.
                self._expressions.value(assignment, scope)
            elif isinstance(left, exp.Tuple | exp.Paren):
                columns = [self._stored(target, one.this) for one in left.iter_expressions()]
                if isinstance(right, exp.Query):
                    self._store(
                        [
                            one.value.settled()
                            for one in self._expressions.query(right, scope).columns
                        ],
                        columns,
                    )
                else:
                    self._store(
                        [self._expressions.value(one, scope) for one in right.iter_expressions()],
                        columns,
                    )
            elif isinstance(left, exp.Column) and not left.table:
                self._store(
                    [self._expressions.value(right, scope)], [self._stored(target, left.this)]
                )
            else:
                own = replace(scope, sources=[target], fields=target.fields)
                part = (
                    UNKNOWN if isinstance(left, exp.Column) else self._expressions.value(left, own)
                )
                self._store(
                    [self._expressions.value(right, scope)], [replace(part, nullable=False)]
                )

    def _stored(self, target: Source, name: exp.Expr) -> Value:
        column = next((one.value for one in target.fields if one.name == folded(name)), None)
        if column is None and not target.is_open:
            self._expressions.report_unknown(
                "column", folded(name), [one.name for one in target.fields]
            )
        return column or UNKNOWN

    def _store(self, values: Sequence[Value], columns: Sequence[Value]) -> None:
        for value, column in zip(values, columns, strict=False):
            self._parameters.use(value, "stored", column)

    def _returning(self, node: exp.Expr, scope: Scope) -> Rows:
        clause = node.args.get("returning")
        return outputs(self._expressions, clause.expressions, scope) if clause else Rows()
