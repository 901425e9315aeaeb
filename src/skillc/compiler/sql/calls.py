"""The result of a function or an operator, given what is known about its arguments."""

from collections.abc import Sequence
from dataclasses import replace

from skillc.compiler.sql import signatures
from skillc.compiler.sql.catalog import SqlType
from skillc.compiler.sql.parameters import Parameters
from skillc.compiler.sql.values import INTEGERS, NULL, NUMBERS, TEXT, TEXTS, UNKNOWN, Value, merged


class Calls:
    def __init__(self, parameters: Parameters, is_portable: bool) -> None:
        self._parameters, self._is_portable = parameters, is_portable

    def function(self, name: str, arguments: list[Value]) -> Value:
        return (self._by_rule(name, arguments) if arguments else None) or self.apply(
            name, arguments
        )

    def operator(self, operator: str, left: Value, right: Value) -> Value:
        both = [left, right]
        types = [value.type for value in both if value.type]
        if left.is_unknown or right.is_unknown or not (types or operator == "||"):
            return UNKNOWN
        if operator == "||":
            return self._concatenation(both, types)
        if operator in "+-*/%&|" and (number := signatures.arithmetic(types[0], types[-1])):
            for one, other in (both, both[::-1]):
                plain = other.type and SqlType(other.type.name)
                target = Value(plain, False, inputs=other.inputs, is_literal=other.is_literal)
                self._parameters.use(one, "argument", target)
            return Value(number, left.nullable or right.nullable)
        if operator in ("+", "-") and len(types) == 1 and (name := types[0].name) != "jsonb":
            # In `due - :x`, the author may mean days, an interval or another date.
            if (
                right.is_untyped
                and right.slots
                and name != "interval"
                and (name == "date" or operator == "-")
            ):
                return UNKNOWN
            if operator == "-" or name == "interval":  # PostgreSQL first tries the same type.
                for one in both:
                    self._parameters.use(one, "argument", Value(SqlType(name), False))
                both = [Value(SqlType(name), one.nullable) for one in both]
        return self.apply(operator, both)

    def _concatenation(self, both: list[Value], types: list[SqlType]) -> Value:
        if any(one.dimensions for one in types):
            return self._joined_arrays(
                [v.array() if v.type and not v.type.dimensions else v for v in both]
            )
        if any(one.name in ("jsonb", "bytea", "tsvector") for one in types):
            return self.apply("||", both)
        if len(types) == 2 and not any(one.name in TEXTS for one in types):
            return UNKNOWN
        for one in both:  # Text joins with any type, so another use knows better.
            self._parameters.use(one, "argument", Value(TEXT, False, is_literal=True))
        return Value(TEXT, any(one.nullable for one in both))

    def apply(self, name: str, arguments: Sequence[Value]) -> Value:
        result, expected = signatures.call(name, arguments)
        for argument, target in zip(arguments, expected, strict=True):
            self._parameters.use(argument, "argument", replace(target, nullable=False))
        return result

    def _by_rule(self, name: str, arguments: list[Value]) -> Value | None:
        """The functions whose result no signature describes."""
        first = arguments[0]
        match name, len(arguments):
            case "coalesce" | "greatest" | "least", _:
                for argument in arguments[:-1] if name == "coalesce" else ():
                    self._parameters.allow_null(argument)
                found = replace(
                    self._parameters.choose(arguments), nullable=all(a.nullable for a in arguments)
                )
                return found if name == "coalesce" else replace(found, slots=())
            case "nullif", 2:
                self._parameters.compare(first, arguments[1], "merged")
                return replace(_as_compared(first, arguments[1]).settled(), nullable=True, slots=())
            case "sum", 1 if self._is_portable and first.type == SqlType("int8"):
                return Value(first.type, first.nullable)  # As in SQLite. PostgreSQL has NUMERIC.
            case "mod", 2:
                return self.operator("%", *arguments)
            case "array_agg", 1:
                return replace(first.settled().array(), slots=())
            case "unnest", 1:
                return first.item()
            case "array_append" | "array_prepend", 2:
                at = name == "array_append"
                return self._joined_arrays([arguments[not at], arguments[at].array()])
            case "array_cat", 2:
                return self._joined_arrays(arguments)
            case "array_remove", 2:
                self._parameters.use(arguments[1], "compared", first.item())
                has_nulls = first.has_null_items and arguments[1] != NULL
                return replace(first.settled(), has_null_items=has_nulls, slots=())
            case "first_value" | "last_value" | "nth_value" | "lag" | "lead", count:
                for offset in arguments[1:2]:
                    self._parameters.use(offset, "argument", Value(SqlType("int4"), False))
                if count == 3:
                    return (
                        self._parameters.merge([first, arguments[2]])
                        .settled()
                        .or_null(arguments[1].nullable)
                    )
                return first.settled().or_null(name not in ("first_value", "last_value"))
        return None

    def ordered_set(self, name: str, arguments: list[Value]) -> Value:
        ordered = arguments[-1].settled()
        if name == "mode":
            return ordered
        if name not in ("percentile_cont", "percentile_disc") or not ordered.type:
            return UNKNOWN
        fraction = arguments[0]
        self._parameters.use(fraction, "argument", Value(SqlType("float8"), False))
        if name == "percentile_cont" and ordered.type.name in NUMBERS:
            ordered = Value(SqlType("float8"), ordered.nullable)
        is_several = fraction.type and fraction.type.dimensions
        return UNKNOWN if is_several else ordered.or_null(fraction.nullable)

    def _joined_arrays(self, arrays: Sequence[Value]) -> Value:
        """A null array counts as an empty one."""
        nullable = all(array.nullable for array in arrays)
        return replace(self._parameters.merge(arrays), nullable=nullable, origin=None, slots=())


def _as_compared(first: Value, second: Value) -> Value:
    """The first argument of nullif, converted as `=` needs it."""
    names = [value.type.name for value in (first, second) if value.type]
    if first.type is None:
        return merged([first, second])
    if second.is_unknown:
        return UNKNOWN if names[0] in NUMBERS else first
    if names[0] in NUMBERS[:4] and names[-1] in ("float4", "float8"):
        return Value(SqlType("float8"))
    return Value(SqlType("numeric")) if names[0] in INTEGERS and names[-1] == "numeric" else first
