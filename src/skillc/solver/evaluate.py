"""Whether a value fits a formula."""

from functools import lru_cache

from skillc.jsonvalue import Json, json_type
from skillc.schema.validator import Validator
from skillc.solver import terms as t


def holds(term: t.Term, value: Json) -> bool:
    return Verdicts(value)[term]


class Verdicts(dict[t.Term, bool]):
    """On one value, each worked out when it is first asked for."""

    def __init__(self, value: Json) -> None:
        self._value, self._kind = value, json_type(value)

    def __missing__(self, term: t.Term) -> bool:
        match term:
            case t.Not():
                verdict = not self[term.inner]
            case t.Constraint():
                verdict = self._kind not in term.kinds or _meets(term, self._value)
            case t.AllOf():
                verdict = all(self[part] for part in term.parts)
            case t.OneOf():
                verdict = sum(self[part] for part in term.parts) == 1
            case t.Kinds():
                verdict = self._kind in term.kinds
            case t.Among():
                verdict = self._kind == term.kind and t.scalar(self._value) in term.values
            case t.Recursive():
                verdict = self[term.target]
        self[term] = verdict
        return verdict


def _meets(term: t.Constraint, value: Json) -> bool:
    match term:
        case t.Members(names=t.Among(kind="string", values=names)):
            return all(holds(term.values, value[name]) for name in value.keys() & names)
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
