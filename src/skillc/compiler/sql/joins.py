"""What a join does to the columns of its two sides."""

from collections.abc import Iterable
from dataclasses import replace

from sqlglot import exp

from skillc.compiler.sql.expressions import Expressions, Joined
from skillc.compiler.sql.scope import Field, Scope, Source
from skillc.compiler.sql.type_names import folded
from skillc.compiler.sql.values import UNKNOWN, merged


def joined(left: Scope, right: Scope, join: exp.Join, expressions: Expressions) -> Scope:
    """The scope after the join. It changes the sources of both sides."""
    both = left.beside(right)
    condition = join.args.get("on")
    expressions.expect(condition, both, "bool")
    pairs = _shared_columns(left, right, join, expressions)
    shared = Source("", join)
    first = [_shared_field(one, other, join.side, both, shared) for one, other in pairs]
    matched = both.not_null_if(condition).union(*pairs)

    keeps_left, keeps_right = join.side in ("LEFT", "FULL"), join.side in ("RIGHT", "FULL")
    always_matches = condition == exp.true() and all(s.is_never_empty for s in right.sources)
    # A side whose rows need a match has only rows for which the condition is true.
    filtered = [*(() if keeps_left else left.sources), *(() if keeps_right else right.sources)]
    expressions.joins[id(join)] = Joined(filtered, pairs)
    _mark_not_null(one for one in matched if one.source in filtered)
    for source in right.sources if keeps_left and not always_matches else ():
        source.is_outer = True
    for source in left.sources if keeps_right else ():
        source.is_outer = True

    used = {one for pair in pairs for one in pair}
    fields = [*first, *(one for one in both.fields if one not in used)]
    return replace(both, sources=[*both.sources, *[shared] * bool(shared.fields)], fields=fields)


def _shared_columns(
    left: Scope, right: Scope, join: exp.Join, expressions: Expressions
) -> list[tuple[Field, Field]]:
    """The columns of USING or NATURAL, on each side."""
    sides = [{one.name: one for one in side.fields} for side in (left, right)]
    names = [folded(name) for name in join.args.get("using") or ()]
    if join.method == "NATURAL":
        names = [name for name in sides[0] if name in sides[1]]
    for side, fields in zip((left, right), sides, strict=True):
        for name in names:
            if name not in fields:
                if not any(source.is_open for source in side.sources):
                    expressions.report_unknown("column", name, list(fields))
                fields[name] = Field(name, UNKNOWN, side.sources[0])
    return [(sides[0][name], sides[1][name]) for name in names]


def _shared_field(left: Field, right: Field, side: str, before: Scope, shared: Source) -> Field:
    """The one column that stands for both."""
    kept = right if side == "RIGHT" else left
    if not side and (other := right.value).origin:
        others = (*left.value.joined, other.origin, *other.joined)
        left.value = replace(left.value, joined=others, inputs=left.value.inputs | other.inputs)
    if side != "FULL" and left.value.type == right.value.type:
        return kept
    value = merged([before.value_of(left), before.value_of(right)])
    if side != "FULL":
        value = replace(value, nullable=bool(side) and before.value_of(kept).nullable)
    shared.fields.append(Field(left.name, value, shared))
    return shared.fields[-1]


def _mark_not_null(fields: Iterable[Field]) -> None:
    for one in fields:
        one.value, one.source.is_outer = replace(one.value, nullable=False), False
