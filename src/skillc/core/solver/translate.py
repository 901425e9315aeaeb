"""Translates schemas from `schema.views.view` into formulas with the same meaning."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from skillc.core.schema.model import KEYWORDS, Keyword, Schema
from skillc.core.schema.validator import is_checked_format
from skillc.core.solver import terms as t

_MAX_CONDITIONS = 8


class Translator:
    """Translates the schemas of one document, in one direction. Pass it to `link` first."""

    def __init__(self, roots: Iterable[Schema]) -> None:
        named = {target: None for root in roots for target in root.reachable().values()}
        self._reach = {schema: set(schema.reachable().values()) for schema in named}
        self.recursive = [schema for schema, reached in self._reach.items() if schema in reached]
        self._references: Mapping[Schema, t.Term] = {}
        self._terms: dict[Schema, t.Term] = {}

    def restart(self, references: Mapping[Schema, t.Term]) -> None:
        self._references, self._terms = references, {}
        # Leaves first, so that a long chain of references needs no deep stack.
        for schema in sorted(self._reach, key=lambda schema: len(self._reach[schema] | {schema})):
            self.term(schema)

    def term(self, schema: Schema | None) -> t.Term:
        """A missing schema allows anything."""
        if schema is None or not schema.keywords:
            return t.NOTHING if schema and schema.is_false else t.ANYTHING
        if schema not in self._terms:
            # A placeholder, in case an `unevaluated*` keyword leads back to this schema.
            self._terms[schema] = t.Opaque(t.KINDS, object())
            keywords = (KEYWORDS[name] for name in schema.keywords if name in KEYWORDS)
            self._terms[schema] = t.all_of([self.keyword(schema, keyword) for keyword in keywords])
        return self._terms[schema]

    def keyword(self, schema: Schema, keyword: Keyword[Any]) -> t.Term:
        """The formula for one keyword. For an annotation, that is ANYTHING."""
        value = schema.get(keyword)
        match keyword:
            case Schema.reference if schema.ref:
                return self._references.get(schema.ref) or self.term(schema.ref)
            case Schema.all_of:
                return t.all_of(map(self.term, value))
            case Schema.any_of:
                return t.any_of(map(self.term, value))
            case Schema.one_of:
                return t.one_of(map(self.term, value))
            case Schema.not_:
                return t.negation(self.term(value))
            case Schema.if_:
                test, then, otherwise = map(self.term, (value, schema.then, schema.else_))
                return t.all_of([_implies(test, then), _implies(t.negation(test), otherwise)])
            case Schema.properties:
                return t.all_of(t.member(name, self.term(value[name])) for name in value)
            case Schema.pattern_properties:
                return t.all_of(t.members(matching(key), self.term(value[key])) for key in value)
            case Schema.additional_properties:
                return t.members(t.negation(declared_names(schema)), self.term(value))
            case Schema.property_names:
                return t.members(t.negation(self.term(value)), t.NOTHING)
            case Schema.dependent_required:
                return t.all_of(_implies(_has(name), _requiring(value[name])) for name in value)
            case Schema.dependent_schemas:
                return t.all_of(_implies(_has(name), self.term(value[name])) for name in value)
            case Schema.prefix_items:
                return t.all_of(t.items(i, i + 1, self.term(item)) for i, item in enumerate(value))
            case Schema.items:
                return t.items(len(schema.prefix_items), None, self.term(value))
            case Schema.contains:
                return self._contains(schema)
            case Schema.unevaluated_properties:
                return self._unevaluated_members(schema)
            case Schema.unevaluated_items:
                return self._unevaluated_items(schema)
        return _plain_keyword(schema, keyword)

    def _contains(self, schema: Schema) -> t.Term:
        wanted = self.term(schema.contains)

        def fewer_than(number: int) -> t.Term:
            if number <= 1:
                return t.items(0, None, t.negation(wanted)) if number else t.NOTHING
            return t.negation(t.Contains(t.ARRAY, wanted, number))

        demands = [
            t.negation(fewer_than(1 if schema.min_contains is None else int(schema.min_contains)))
        ]
        if schema.max_contains is not None:
            demands.append(fewer_than(int(schema.max_contains) + 1))
        return _implies(t.of_kind("array"), t.all_of(demands))

    def _unevaluated_members(self, schema: Schema) -> t.Term:
        """Each property is evaluated by a subschema, or else fits `unevaluatedProperties`."""
        rest = self.term(schema.unevaluated_properties)
        applied = list(self._applied(schema, t.ANYTHING))

        def covered(part: Schema) -> t.Term:
            covers_all = part.additional_properties or (
                part.unevaluated_properties and part is not schema
            )
            return t.ANYTHING if covers_all else _pattern_names(part)

        def covering(names: t.Term) -> t.Term:
            return t.any_of(
                t.all_of([when, t.members(t.all_of([names, t.negation(t.any_of(seen))]), rest)])
                for when, seen in _cases([(when, covered(part)) for when, part in applied])
            )

        declaring: dict[str, list[t.Term]] = {}
        for when, part in applied:
            for name in part.properties:
                declaring.setdefault(name, []).append(when)
        declared = (t.any_of([*when, covering(t.among([k]))]) for k, when in declaring.items())
        return t.all_of([*declared, covering(t.negation(t.among(declaring)))])

    def _unevaluated_items(self, schema: Schema) -> t.Term:
        applied = list(self._applied(schema, t.ANYTHING))

        def covered(part: Schema) -> t.Term:
            if part.items or (part.unevaluated_items and part is not schema):
                return t.ANYTHING
            return self.term(part.contains) if part.contains else t.NOTHING

        rest = self.term(schema.unevaluated_items)
        starts = dict.fromkeys((when, len(part.prefix_items)) for when, part in applied)
        return t.any_of(
            t.all_of([when, also, t.items(start, None, t.any_of([rest, *seen]))])
            for when, seen in _cases([(when, covered(part)) for when, part in applied])
            for also, start in starts
        )

    def _applied(self, schema: Schema, when: t.Term) -> Iterator[tuple[t.Term, Schema]]:
        """Yields each schema that can evaluate a property or item, and when it applies."""
        if not schema.keywords:
            return
        yield when, schema
        if schema.ref:
            yield from self._applied(schema.ref, when)
        for path, child in schema.children():
            match path[0]:
                case "allOf":
                    condition: t.Term = t.ANYTHING
                case "anyOf" | "oneOf" | "if":
                    condition = self.term(child)
                case "then" | "else" if schema.if_:
                    test = self.term(schema.if_)
                    condition = test if path[0] == "then" else t.negation(test)
                case "dependentSchemas":
                    condition = _has(str(path[1]))
                case _:
                    continue
            yield from self._applied(child, t.all_of([when, condition]))


def link(*translators: Translator) -> None:
    """Gives recursive schemas with the same structure one formula, also across documents."""
    groups = {(owner, schema): 0 for owner in translators for schema in owner.recursive}
    while True:
        references = [t.Recursive(object()) for _ in set(groups.values())]
        for owner in translators:
            owner.restart({schema: references[groups[owner, schema]] for schema in owner.recursive})
        bodies: dict[tuple[int, t.Term], int] = {}
        for (owner, schema), group in groups.items():
            body = references[group].target = owner.term(schema)
            groups[owner, schema] = bodies.setdefault((group, body), len(bodies))
        if len(bodies) == len(references):
            return


def matching(pattern: str) -> t.Term:
    return t.Matches(t.STRING, "pattern", pattern)


def declared_names(schema: Schema) -> t.Term:
    return t.any_of([t.among(schema.properties), _pattern_names(schema)])


def _plain_keyword(schema: Schema, keyword: Keyword[Any]) -> t.Term:
    value = schema.get(keyword)
    match keyword:
        case Schema.type:
            return t.of_kind(*schema.declared_types)
        case Schema.enum:
            return t.among(value)
        case Schema.const:
            return t.among([value])
        case Schema.minimum | Schema.exclusive_minimum:
            return t.AtLeast(t.NUMBERS, t.exact(value), keyword is Schema.exclusive_minimum)
        case Schema.maximum | Schema.exclusive_maximum:
            return t.at_most(t.NUMBERS, t.exact(value), keyword is Schema.exclusive_maximum)
        case Schema.multiple_of:
            return t.MultipleOf(t.NUMBERS, t.exact(value))
        case Schema.min_length | Schema.min_items | Schema.min_properties if value:
            return t.AtLeast((keyword.applies_to,), t.exact(value), False)
        case Schema.max_length | Schema.max_items | Schema.max_properties:
            return t.at_most((keyword.applies_to,), t.exact(value))
        case Schema.pattern:
            return matching(value)
        case Schema.format if is_checked_format(value):
            return t.Matches(t.STRING, keyword.name, value)
        case Schema.unique_items if value:
            return t.Unique(t.ARRAY)
        case Schema.required:
            return _requiring(value)
    return t.ANYTHING


def _cases(covers: Sequence[tuple[t.Term, t.Term]]) -> list[tuple[t.Term, list[t.Term]]]:
    """Lists each combination of the conditions, with the names or items that it evaluates."""
    cases = [(t.all_of(()), [what for when, what in covers if when is t.ANYTHING])]
    conditions: dict[t.Term, list[t.Term]] = {}
    for when, what in covers:
        if when is not t.ANYTHING and what is not t.NOTHING:
            conditions.setdefault(what, []).append(when)
    if len(conditions) > _MAX_CONDITIONS:
        return [(t.Opaque(t.KINDS, object()), [t.ANYTHING])]
    for what, whens in conditions.items():
        cases += [(t.all_of([when, t.any_of(whens)]), [*seen, what]) for when, seen in cases]
    return cases


def _has(name: str) -> t.Term:
    return t.negation(t.member(name, t.NOTHING))


def _implies(condition: t.Term, consequence: t.Term) -> t.Term:
    return t.any_of([t.negation(condition), consequence])


def _requiring(names: Iterable[str]) -> t.Term:
    return t.all_of(map(t.required, names))


def _pattern_names(schema: Schema) -> t.Term:
    return t.any_of(map(matching, schema.pattern_properties))
