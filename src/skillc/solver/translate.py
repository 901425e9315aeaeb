"""From the schemas that `contract.views.view` gives to formulas with the same meaning."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import jsonschema_rs

from skillc.schema.model import Schema, referenced_name, subschemas
from skillc.solver import terms as t

_SIZED = {"Length": t.STRING, "Items": t.ARRAY, "Properties": t.OBJECT}
_MAX_CONDITIONS = 8
OWN_FORMATS = ("byte",)
"""Those that the judge adds to jsonschema-rs."""


class Translator:
    """For the schemas of one document, in one direction. Call `link` before anything else."""

    def __init__(self, definitions: Mapping[str, Schema]) -> None:
        self.definitions = definitions
        self._reach = _reach(definitions)
        self.recursive = [name for name, reached in self._reach.items() if name in reached]
        self._references: Mapping[str, t.Term] = {}
        self._terms: dict[int, t.Term] = {}

    def restart(self, references: Mapping[str, t.Term]) -> None:
        self._references, self._terms = references, {}
        # Leaves first, so that a long chain of references needs no deep stack.
        for name in sorted(self.definitions, key=lambda name: len(self._reach[name] | {name})):
            self.term(self.definitions[name])

    def term(self, schema: Schema) -> t.Term:
        if isinstance(schema, bool):
            return t.ANYTHING if schema else t.NOTHING
        if id(schema) not in self._terms:
            # Seen only by an `unevaluated*` that depends on the schema around it.
            self._terms[id(schema)] = t.Opaque(t.KINDS, object())
            self._terms[id(schema)] = t.all_of([self.keyword(schema, key) for key in schema])
        return self._terms[id(schema)]

    def keyword(self, schema: dict[str, Any], keyword: str) -> t.Term:
        """What one keyword demands. An annotation demands nothing."""
        value = schema[keyword]
        match keyword:
            case "$ref":
                name = str(referenced_name(schema))
                return self._references.get(name) or self.term(self.definitions[name])
            case "allOf":
                return t.all_of(map(self.term, value))
            case "anyOf":
                return t.any_of(map(self.term, value))
            case "oneOf":
                return t.one_of(map(self.term, value))
            case "not":
                return t.negation(self.term(value))
            case "if":
                test = self.term(value)
                then, otherwise = (self.term(schema.get(key, True)) for key in ("then", "else"))
                return t.all_of([_implies(test, then), _implies(t.negation(test), otherwise)])
            case "properties":
                return t.all_of(t.member(name, self.term(each)) for name, each in value.items())
            case "patternProperties":
                return t.all_of(t.members(matching(p), self.term(v)) for p, v in value.items())
            case "additionalProperties":
                return t.members(t.negation(declared_names(schema)), self.term(value))
            case "propertyNames":
                return t.members(t.negation(self.term(value)), t.NOTHING)
            case "dependentRequired" | "dependentSchemas" | "dependencies":
                return t.all_of(_implies(_has(k), self._dependency(v)) for k, v in value.items())
            case "prefixItems":
                return t.all_of(t.items(i, i + 1, self.term(each)) for i, each in enumerate(value))
            case "items":
                return t.items(len(schema.get("prefixItems", ())), None, self.term(value))
            case "contains":
                return self._contains(schema)
            case "unevaluatedProperties":
                return self._unevaluated_members(schema)
            case "unevaluatedItems":
                return self._unevaluated_items(schema)
        return _plain_keyword(keyword, value)

    def _dependency(self, value: Schema | list[str]) -> t.Term:
        return t.all_of(map(t.required, value)) if isinstance(value, list) else self.term(value)

    def _contains(self, schema: dict[str, Any]) -> t.Term:
        wanted = self.term(schema["contains"])

        def fewer_than(number: int) -> t.Term:
            if number <= 1:
                return t.items(0, None, t.negation(wanted)) if number else t.NOTHING
            return t.negation(t.Contains(t.ARRAY, wanted, number))

        demands = [t.negation(fewer_than(int(schema.get("minContains", 1))))]
        if "maxContains" in schema:
            demands.append(fewer_than(int(schema["maxContains"]) + 1))
        return _implies(t.of_kind("array"), t.all_of(demands))

    def _unevaluated_members(self, schema: dict[str, Any]) -> t.Term:
        """Each name is covered by a subschema that applies, or else its value fits the rest."""
        rest = self.term(schema["unevaluatedProperties"])
        applied = list(self._applied(schema, t.ANYTHING))

        def covered(each: dict[str, Any]) -> t.Term:
            inner_rest = "unevaluatedProperties" in each and each is not schema
            return t.ANYTHING if inner_rest or "additionalProperties" in each else _patterned(each)

        def covering(names: t.Term) -> t.Term:
            return t.any_of(
                t.all_of([when, t.members(t.all_of([names, t.negation(t.any_of(seen))]), rest)])
                for when, seen in _cases([(when, covered(each)) for when, each in applied])
            )

        declaring: dict[str, list[t.Term]] = {}
        for when, each in applied:
            for name in each.get("properties", ()):
                declaring.setdefault(name, []).append(when)
        declared = (t.any_of([*when, covering(t.among([k]))]) for k, when in declaring.items())
        return t.all_of([*declared, covering(t.negation(t.among(declaring)))])

    def _unevaluated_items(self, schema: dict[str, Any]) -> t.Term:
        applied = list(self._applied(schema, t.ANYTHING))

        def covered(each: dict[str, Any]) -> t.Term:
            if "items" in each or ("unevaluatedItems" in each and each is not schema):
                return t.ANYTHING
            return self.term(each.get("contains", False))

        rest = self.term(schema["unevaluatedItems"])
        starts = dict.fromkeys((when, len(each.get("prefixItems", ()))) for when, each in applied)
        return t.any_of(
            t.all_of([when, also, t.items(start, None, t.any_of([rest, *seen]))])
            for when, seen in _cases([(when, covered(each)) for when, each in applied])
            for also, start in starts
        )

    def _applied(self, schema: Schema, when: t.Term) -> Iterator[tuple[t.Term, dict[str, Any]]]:
        """The schemas whose keywords `unevaluated*` sees, each with the condition for that."""
        if isinstance(schema, bool):
            return
        yield when, schema
        if (name := referenced_name(schema)) is not None:
            yield from self._applied(self.definitions[name], when)
        for steps, inner in subschemas(schema):
            match steps[0]:
                case "allOf":
                    condition: t.Term = t.ANYTHING
                case "anyOf" | "oneOf" | "if":
                    condition = self.term(inner)
                case "then" | "else" if "if" in schema:
                    test = self.term(schema["if"])
                    condition = test if steps[0] == "then" else t.negation(test)
                case "dependentSchemas":
                    condition = _has(str(steps[1]))
                case _:
                    continue
            yield from self._applied(inner, t.all_of([when, condition]))


def link(*translators: Translator) -> None:
    """Gives recursive schemas that unfold alike one formula, whatever their names and documents."""
    groups = {(each, name): 0 for each in translators for name in each.recursive}
    while True:
        references = [t.Recursive(object()) for _ in set(groups.values())]
        for each in translators:
            each.restart({name: references[groups[each, name]] for name in each.recursive})
        bodies: dict[tuple[int, t.Term], int] = {}
        for (each, name), group in groups.items():
            body = references[group].target = each.term(each.definitions[name])
            groups[each, name] = bodies.setdefault((group, body), len(bodies))
        if len(bodies) == len(references):
            return


def matching(pattern: str) -> t.Term:
    return t.Spelled(t.STRING, "pattern", pattern)


def declared_names(schema: Mapping[str, Any]) -> t.Term:
    return t.any_of([t.among(schema.get("properties", ())), _patterned(schema)])


@cache
def is_checked_format(name: str) -> bool:
    """Others, such as `password`, only describe."""
    try:
        jsonschema_rs.Draft202012Validator(
            {"format": name}, validate_formats=True, ignore_unknown_formats=False
        )
    except ValueError:
        return name in OWN_FORMATS
    return True


def _plain_keyword(keyword: str, value: Any) -> t.Term:
    match keyword:
        case "type":
            names = [value] if isinstance(value, str) else value
            return t.of_kind(*names, *(t.NUMBERS if "number" in names else ()))
        case "enum" | "const":
            return t.among(value if keyword == "enum" else [value])
        case "minimum" | "exclusiveMinimum":
            return t.AtLeast(t.NUMBERS, t.exact(value), keyword != "minimum")
        case "maximum" | "exclusiveMaximum":
            return t.at_most(t.NUMBERS, t.exact(value), keyword != "maximum")
        case "multipleOf":
            return t.MultipleOf(t.NUMBERS, t.exact(value))
        case "minLength" | "minItems" | "minProperties" if value:
            return t.AtLeast(_SIZED[keyword[3:]], t.exact(value), False)
        case "maxLength" | "maxItems" | "maxProperties":
            return t.at_most(_SIZED[keyword[3:]], t.exact(value))
        case "pattern":
            return matching(value)
        case "format" if is_checked_format(value):
            return t.Spelled(t.STRING, keyword, value)
        case "uniqueItems" if value:
            return t.Unique(t.ARRAY)
        case "required":
            return t.all_of(map(t.required, value))
    return t.ANYTHING


def _cases(covers: Sequence[tuple[t.Term, t.Term]]) -> list[tuple[t.Term, list[t.Term]]]:
    """Each combination of the conditions, with all that is covered when it holds."""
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


def _patterned(schema: Mapping[str, Any]) -> t.Term:
    return t.any_of(map(matching, schema.get("patternProperties", ())))


def _has(name: str) -> t.Term:
    return t.negation(t.member(name, t.NOTHING))


def _implies(condition: t.Term, consequence: t.Term) -> t.Term:
    return t.any_of([t.negation(condition), consequence])


def _reach(definitions: Mapping[str, Schema]) -> dict[str, set[str]]:
    def direct(schema: Schema) -> Iterator[str]:
        if (name := referenced_name(schema)) is not None:
            yield name
        for _, inner in subschemas(schema):
            yield from direct(inner)

    edges = {name: set(direct(schema)) for name, schema in definitions.items()}
    reach = {}
    for name, level in edges.items():
        reached: set[str] = set()
        while level:
            reached |= level
            level = {further for each in level for further in edges[each]} - reached
        reach[name] = reached
    return reach
