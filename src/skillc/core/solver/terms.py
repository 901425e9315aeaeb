"""The logical formulas that the solver works on. They are interned, so `is` compares them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from itertools import count
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from skillc.core.jsonvalue import Json, as_decimal, json_type

KINDS = ("string", "integer", "number", "boolean", "object", "array", "null")
"""Every value has exactly one kind: here `number` is a number that is not whole."""
NUMBERS = ("integer", "number")

Scalar: TypeAlias = str | bool | Fraction | None

_known: "WeakValueDictionary[tuple[Any, ...], Term]" = WeakValueDictionary()
_serials = count()


class _Interned(type):
    def __call__(cls, *parts: Any) -> Any:
        term = _known.get((cls, *parts))
        if term is None:
            term = _known[cls, *parts] = super().__call__(*parts)
        return term


@dataclass(eq=False, repr=False)
class Term(metaclass=_Interned):
    serial: int = field(init=False, default_factory=lambda: next(_serials))


@dataclass(eq=False, repr=False)
class AllOf(Term):
    parts: tuple[Term, ...]


@dataclass(eq=False, repr=False)
class OneOf(Term):
    parts: tuple[Term, ...]


@dataclass(eq=False, repr=False)
class Not(Term):
    inner: Term


@dataclass(eq=False, repr=False)
class Recursive(Term):
    """A named schema that contains itself."""

    identity: object
    target: Term = field(init=False)


@dataclass(eq=False, repr=False)
class Kinds(Term):
    kinds: frozenset[str]


@dataclass(eq=False, repr=False)
class Among(Term):
    kind: str
    values: frozenset[Scalar]


@dataclass(eq=False, repr=False)
class Constraint(Term):
    """Like a JSON Schema keyword, it holds for every value of another kind."""

    kinds: tuple[str, ...]


@dataclass(eq=False, repr=False)
class AtLeast(Constraint):
    """A lower bound on a number, or on the size of a string, an array or an object."""

    limit: Fraction
    exclusive: bool


@dataclass(eq=False, repr=False)
class MultipleOf(Constraint):
    step: Fraction


@dataclass(eq=False, repr=False)
class Matches(Constraint):
    keyword: str
    """`pattern` or `format`."""
    text: str


@dataclass(eq=False, repr=False)
class Members(Constraint):
    """Every member whose name fits `names` has a value that fits `values`."""

    names: Term
    values: Term


@dataclass(eq=False, repr=False)
class Items(Constraint):
    """Every item in this slice fits `values`."""

    start: int
    stop: int | None
    values: Term


@dataclass(eq=False, repr=False)
class Contains(Constraint):
    values: Term
    minimum: int


@dataclass(eq=False, repr=False)
class Unique(Constraint):
    pass


@dataclass(eq=False, repr=False)
class Opaque(Constraint):
    """Stands for a constraint that could not be translated. Nothing is known about it."""

    identity: object


class TooComplexError(Exception):
    """The search reached one of its limits before it found an answer."""


ANYTHING = AllOf(())
NOTHING = Not(ANYTHING)
STRING, ARRAY, OBJECT = ("string",), ("array",), ("object",)


def negation(term: Term) -> Term:
    return term.inner if isinstance(term, Not) else Not(term)


def parts_of(term: Term) -> tuple[Term, ...]:
    return term.parts if isinstance(term, AllOf) else (term,)


def all_of(terms: Iterable[Term]) -> Term:
    parts = {part for term in terms for part in parts_of(term)}
    if NOTHING in parts or any(isinstance(part, Not) and part.inner in parts for part in parts):
        return NOTHING
    return parts.pop() if len(parts) == 1 else AllOf(_ordered(parts))


def any_of(terms: Iterable[Term]) -> Term:
    return negation(all_of(map(negation, terms)))


def one_of(terms: Iterable[Term]) -> Term:
    parts = _ordered(term for term in terms if term is not NOTHING)
    return OneOf(parts) if len(parts) > 1 else any_of(parts)


def of_kind(*kinds: str) -> Term:
    return ANYTHING if set(kinds) >= set(KINDS) else Kinds(frozenset(kinds))


def at_most(kinds: tuple[str, ...], limit: Fraction, exclusive: bool = False) -> Term:
    return negation(all_of([of_kind(*kinds), AtLeast(kinds, limit, not exclusive)]))


def members(names: Term, values: Term) -> Term:
    return ANYTHING if values is ANYTHING or names is NOTHING else Members(OBJECT, names, values)


def member(name: str, values: Term) -> Term:
    return members(among([name]), values)


def required(name: str) -> Term:
    return any_of([negation(of_kind("object")), negation(member(name, NOTHING))])


def items(start: int, stop: int | None, values: Term) -> Term:
    return ANYTHING if values is ANYTHING else Items(ARRAY, start, stop, values)


def among(values: Iterable[Json]) -> Term:
    scalars: dict[str, set[Scalar]] = {}
    options = []
    for value in values:
        if isinstance(value, dict):
            fixed = (negation(member(k, negation(among([v])))) for k, v in value.items())
            options.append(all_of([*fixed, _sized(OBJECT, len(value))]))
        elif isinstance(value, list):
            fixed = (items(index, index + 1, among([v])) for index, v in enumerate(value))
            options.append(all_of([*fixed, _sized(ARRAY, len(value))]))
        else:
            scalars.setdefault(json_type(value), set()).add(scalar(value))
    return any_of(
        [*(Among(kind, frozenset(members)) for kind, members in scalars.items()), *options]
    )


def scalar(value: Json) -> Scalar:
    return exact(value) if type(value) in (int, float, Decimal) else value


def exact(number: float | Decimal) -> Fraction:
    return Fraction(number if isinstance(number, int) else as_decimal(number))


def _sized(kinds: tuple[str, ...], size: int) -> Term:
    limit = Fraction(size)
    return all_of([of_kind(*kinds), AtLeast(kinds, limit, False), at_most(kinds, limit)])


def _ordered(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(sorted(terms, key=lambda term: term.serial))
