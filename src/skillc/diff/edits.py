"""What differs between two groups of schemas for the same value, keyword by keyword, in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from skillc.diagnostics import Rule
from skillc.diff import rules
from skillc.diff.change import shown, transition
from skillc.diff.sides import Group, Node
from skillc.jsonvalue import Json
from skillc.schema.model import ALL_TYPES, own_types
from skillc.schema.views import HIDING_KEYWORD, INTEGER_FORMATS
from skillc.solver import terms as t
from skillc.solver.evaluate import holds

_BOUNDS = (
    *("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf", "uniqueItems"),
    *(end + what for what in ("Length", "Items", "Properties") for end in ("min", "max")),
)
_SIMPLE = dict.fromkeys(_BOUNDS, rules.BOUND) | {"pattern": rules.PATTERN}
_COMPOUND = {
    **dict.fromkeys(("not", "if", "contains", "unevaluatedItems", "propertyNames"), rules.SCHEMA),
    **dict.fromkeys(("dependentSchemas", "dependencies"), rules.SCHEMA),
    "dependentRequired": rules.REQUIRED,
}
_WORDS = {"if": "if/then/else", "contains": "contains, with its counts,"}


@dataclass(frozen=True)
class Edit:
    rule: Rule
    what: str
    pointer: str
    old: t.Term
    new: t.Term
    """A value that this edit affects fails one of the two."""
    always_listed: bool = False


def keyword_edits(old: Group, new: Group) -> Iterator[Edit]:
    found = (*_types(old, new), *_values(old, new), *_required(old, new), *_others(old, new))
    yield from (each for each in found if each.old is not each.new)
    yield from _format(old, new)


def impossibility_edit(old: Group, new: Group) -> Edit:
    """For a value that one version does not allow at all."""
    is_refused = new.term is t.NOTHING
    for keyword in HIDING_KEYWORD.values():
        if any(keyword in node.keywords for node in (new if is_refused else old).nodes):
            what = f"is {'now' if is_refused else 'no longer'} {keyword}"
            return Edit(rules.VISIBILITY, what, new.pointer, old.term, new.term)
    what = "no value is allowed any more" if is_refused else "a value is now allowed"
    return Edit(rules.SCHEMA, what, new.pointer, old.term, new.term)


def property_edit(old: Group, new: Group, name: str, declaring: list[Node], added: bool) -> Edit:
    before, after = (_about_member(each.term, name) for each in (old, new))
    what = f"the property {shown(name)} was {'added' if added else 'removed'}"
    if (before if added else after) is t.ANYTHING:
        what += " to an open object" if added else " from an open object"
    at = declaring[0].at("properties", name) if added else _at(new, "properties")
    rule = rules.PROPERTY_ADDED if added else rules.PROPERTY_REMOVED
    return Edit(rule, what, at, t.member(name, before), t.member(name, after))


def closing_edit(old: Group, new: Group, names: t.Term, keyword: str) -> Edit:
    before, after = (_stated(each, keyword) for each in (old, new))
    demands = (t.all_of(n.child(keyword).term for n in g.stating(keyword)) for g in (old, new))
    what = transition(keyword, before, after)
    before_term, after_term = (t.members(names, each) for each in demands)
    return Edit(rules.OTHER_PROPERTIES, what, _at(new, keyword), before_term, after_term)


def _types(old: Group, new: Group) -> Iterator[Edit]:
    before, after = (_demand(each, "type") for each in (old, new))
    were, are = (
        ALL_TYPES.intersection(
            *(own_types({"type": n.keywords["type"]}) for n in g.stating("type"))
        )
        for g in (old, new)
    )
    if were ^ are == {"null"}:
        what = f"null is {'now' if 'null' in are else 'no longer'} allowed"
        yield Edit(rules.NULLABILITY, what, _at(new, "type"), before, after)
    else:
        what = f"the type went from {_type_words(were)} to {_type_words(are)}"
        yield Edit(rules.TYPE, what, _at(new, "type"), before, after)


def _type_words(types: frozenset[str]) -> str:
    named = types - {"integer"} if "number" in types else types
    return "any" if types == ALL_TYPES else " or ".join(sorted(named)) or "none"


def _values(old: Group, new: Group) -> Iterator[Edit]:
    before, after = (_demand(each, "enum", "const") for each in (old, new))
    if before is after:
        return
    were, are, at = _listed(old, before), _listed(new, after), _at(new, "enum", "const")
    if were is None or are is None:
        what = "no longer limited to " if are is None else "now limited to "
        yield Edit(rules.ENUM, what + shown(were or are), at, before, after)
        return
    if gone := [each for each in were if not holds(after, each)]:
        what = f"the allowed values lost {shown(gone)}"
        yield Edit(rules.ENUM, what, at, t.ANYTHING, t.negation(t.among(gone)))
    if added := [each for each in are if not holds(before, each)]:
        what = f"the allowed values gained {shown(added)}"
        yield Edit(rules.ENUM, what, at, t.negation(t.among(added)), t.ANYTHING)


def _listed(group: Group, demand: t.Term) -> list[Json] | None:
    lists = [node.keywords["enum"] for node in group.stating("enum")]
    lists += ([node.keywords["const"]] for node in group.stating("const"))
    return [each for each in lists[0] if holds(demand, each)] if lists else None


def _required(old: Group, new: Group) -> Iterator[Edit]:
    were, are = old.names("required"), new.names("required")
    for name, (node, *_) in are.items():
        if name not in were:
            assert isinstance(node.written, dict)
            at = node.at("required", node.written["required"].index(name))
            what = f"the property {shown(name)} is now required"
            yield Edit(rules.REQUIRED, what, at, t.ANYTHING, t.required(name))
    for name in were:
        if name not in are:
            what = f"the property {shown(name)} is no longer required"
            yield Edit(rules.REQUIRED, what, _at(new, "required"), t.required(name), t.ANYTHING)


def _others(old: Group, new: Group) -> Iterator[Edit]:
    for keyword, rule in (_SIMPLE | _COMPOUND).items():
        before, after = _demand(old, keyword), _demand(new, keyword)
        if before is after:
            continue
        if keyword in _SIMPLE:
            what = transition(keyword, _stated(old, keyword), _stated(new, keyword))
        else:
            fate = "changed" if new.stating(keyword) else "was removed"
            what = f"{_WORDS.get(keyword, keyword)} {fate if old.stating(keyword) else 'was added'}"
        yield Edit(rule, what, _at(new, keyword), before, after)


def _format(old: Group, new: Group) -> Iterator[Edit]:
    def demand(group: Group) -> t.Term:
        found = [_demand(group, "format")]
        for node in group.stating("format"):
            if bound := INTEGER_FORMATS.get(node.keywords["format"]):
                found.append(t.AtLeast(t.NUMBERS, Fraction(-bound), False))
                found.append(t.at_most(t.NUMBERS, Fraction(bound - 1)))
        return t.all_of(found)

    before, after = _stated(old, "format"), _stated(new, "format")
    if before != after:
        what, terms = transition("format", before, after), (demand(old), demand(new))
        only_describes = terms[0] is terms[1] and None not in (before, after)
        yield Edit(rules.FORMAT, what, _at(new, "format"), *terms, always_listed=only_describes)


def _about_member(term: t.Term, name: str) -> t.Term:
    rules_for_members = (each for each in t.parts_of(term) if isinstance(each, t.Members))
    return t.all_of(each.values for each in rules_for_members if holds(each.names, name))


def _demand(group: Group, *keywords: str) -> t.Term:
    return t.all_of(node.demand(each) for each in keywords for node in group.stating(each))


def _stated(group: Group, keyword: str) -> str | None:
    written = (node.written for node in group.stating(keyword))
    values = {shown(each[keyword]) for each in written if isinstance(each, dict)}
    return " and ".join(sorted(values)) or None


def _at(group: Group, *keywords: str) -> str:
    found = (node.at(keyword) for keyword in keywords for node in group.stating(keyword))
    return next(found, group.pointer)
