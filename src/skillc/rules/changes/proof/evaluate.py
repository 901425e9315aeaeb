"""Whether a value fits a formula."""

from functools import lru_cache

from skillc.contract.judge import Validator
from skillc.jsonvalue import Json, json_type
from skillc.rules.changes.proof import terms as t


def holds(term: t.Term, value: Json) -> bool:
    match term:
        case t.AllOf():
            return all(holds(part, value) for part in term.parts)
        case t.Not():
            return not holds(term.inner, value)
        case t.OneOf():
            return sum(holds(part, value) for part in term.parts) == 1
        case t.Recursive():
            return holds(term.target, value)
        case t.Kinds():
            return json_type(value) in term.kinds
        case t.Among():
            return json_type(value) == term.kind and t.scalar(value) in term.values
    assert isinstance(term, t.Constraint)
    return json_type(value) not in term.kinds or _meets(term, value)


def _meets(term: t.Constraint, value: Json) -> bool:
    match term:
        case t.AtLeast():
            measure = t.exact(value) if term.kinds == t.NUMBERS else len(value)
            return measure > term.limit if term.exclusive else measure >= term.limit
        case t.MultipleOf():
            return t.exact(value) % term.step == 0
        case t.Spelled():
            return _validator(term.keyword, term.text).accepts(value)
        case t.Members():
            return all(holds(term.values, v) for k, v in value.items() if holds(term.names, k))
        case t.Items():
            return all(holds(term.values, each) for each in value[term.start : term.stop])
        case t.Contains():
            return sum(holds(term.values, each) for each in value) >= term.least
        case t.Unique():
            return _validator("uniqueItems", True).accepts(value)
    raise t.TooComplex


@lru_cache(maxsize=1024)
def _validator(keyword: str, setting: str | bool) -> Validator:
    return Validator({keyword: setting})
