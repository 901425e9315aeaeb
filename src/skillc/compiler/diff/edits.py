"""What differs between the old and the new schemas of one value, keyword by keyword."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import shown, transition
from skillc.core.diagnostics import Rule
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import ALL_TYPES, SIZE_KEYWORDS, Keyword, Schema, type_names
from skillc.core.schema.sets import INTEGER_FORMATS, SchemaSet, conjuncts
from skillc.core.schema.views import HIDING_KEYWORD
from skillc.core.solver import terms as t
from skillc.core.solver.facts import holds
from skillc.core.solver.translate import Translator

_BOUNDS: tuple[Keyword[Any], ...] = (
    *(Schema.minimum, Schema.exclusive_minimum, Schema.maximum, Schema.exclusive_maximum),
    *(Schema.multiple_of, Schema.unique_items),
    *(keyword for pair in SIZE_KEYWORDS.values() for keyword in pair),
)
_SIMPLE = dict.fromkeys(_BOUNDS, rules.BOUND) | {Schema.pattern: rules.PATTERN}
_COMPOUND: dict[Keyword[Any], Rule] = {
    **dict.fromkeys((Schema.not_, Schema.if_, Schema.contains), rules.SCHEMA),
    **dict.fromkeys((Schema.unevaluated_items, Schema.property_names), rules.SCHEMA),
    Schema.dependent_schemas: rules.SCHEMA,
    Schema.dependent_required: rules.REQUIRED,
}
_WORDS = {"if": "if/then/else", "contains": "contains, with its counts,"}


class Side(SchemaSet):
    """One version's schemas for a value, with the keywords that apply in one direction."""

    def __init__(
        self, translator: Translator, schemas: Iterable[Schema], otherwise: str = ""
    ) -> None:
        super().__init__(conjuncts(*schemas))
        self.translator = translator
        # A schema that is only a `$ref` is a less useful location than its target.
        pointers = (part.pointer for part in self if part.keywords.keys() != {"$ref"})
        self.pointer = next(pointers, otherwise)
        """The location of a change that belongs to no keyword."""

    def of(self, schemas: Iterable[Schema], otherwise: str = "") -> "Side":
        """A Side for other schemas of the same version."""
        return Side(self.translator, schemas, otherwise)

    @property
    def term(self) -> t.Term:
        return t.all_of(map(self.translator.term, self))

    def stating(self, keyword: Keyword[Any]) -> list[Schema]:
        """The parts whose author wrote this keyword, unlike those where the view added it."""
        return [part for part in self.having(keyword) if keyword.name in written(part)]

    def constraint(self, *keywords: Keyword[Any]) -> t.Term:
        return t.all_of(
            self.translator.keyword(part, keyword)
            for keyword in keywords
            for part in self.stating(keyword)
        )

    def at(self, *keywords: Keyword[Any]) -> str:
        found = (part.at(keyword) for keyword in keywords for part in self.stating(keyword))
        return next(found, self.pointer)


def written(schema: Schema) -> dict[str, Any]:
    return schema.source if isinstance(schema.source, dict) else {}


@dataclass(frozen=True)
class KeywordEdit:
    rule: Rule
    what: str
    pointer: str
    old: t.Term
    new: t.Term
    """A value that this edit affects fails either `old` or `new`."""
    always_listed: bool = False


def keyword_edits(old: Side, new: Side) -> Iterator[KeywordEdit]:
    found = (
        *_types(old, new),
        *_values(old, new),
        *_required(old, new),
        *_other_keywords(old, new),
    )
    yield from (edit for edit in found if edit.old is not edit.new)
    yield from _format(old, new)


def impossibility_edit(old: Side, new: Side) -> KeywordEdit:
    """The edit for a value that one version does not allow at all."""
    is_refused = new.term is t.NOTHING
    for keyword in HIDING_KEYWORD.values():
        if (new if is_refused else old).has(keyword):
            what = f"is {'now' if is_refused else 'no longer'} {keyword.name}"
            return KeywordEdit(rules.VISIBILITY, what, new.pointer, old.term, new.term)
    what = "no value is allowed any more" if is_refused else "a value is now allowed"
    return KeywordEdit(rules.SCHEMA, what, new.pointer, old.term, new.term)


def property_edit(old: Side, new: Side, name: str) -> KeywordEdit:
    """The edit for a property that only one version declares."""
    added = name in new.properties
    before, after = (_member_constraint(side.term, name) for side in (old, new))
    what = f"the property {shown(name)} was {'added' if added else 'removed'}"
    if (before if added else after) is t.ANYTHING:
        what += " to an open object" if added else " from an open object"
    at = new.properties[name][0].pointer if added else new.at(Schema.properties)
    rule = rules.PROPERTY_ADDED if added else rules.PROPERTY_REMOVED
    return KeywordEdit(rule, what, at, t.member(name, before), t.member(name, after))


def closing_edit(
    old: Side, new: Side, names: t.Term, keyword: Keyword[Schema | None]
) -> KeywordEdit:
    what = transition(keyword.name, _stated(old, keyword), _stated(new, keyword))
    before, after = (t.members(names, side.of(side.all(keyword)).term) for side in (old, new))
    return KeywordEdit(rules.OTHER_PROPERTIES, what, new.at(keyword), before, after)


def _types(old: Side, new: Side) -> Iterator[KeywordEdit]:
    at, terms = new.at(Schema.type), (old.constraint(Schema.type), new.constraint(Schema.type))
    before, after = (
        ALL_TYPES.intersection(*(part.declared_types for part in side)) for side in (old, new)
    )
    if before ^ after == {"null"}:
        what = f"null is {'now' if 'null' in after else 'no longer'} allowed"
        yield KeywordEdit(rules.NULLABILITY, what, at, *terms)
    else:
        yield KeywordEdit(
            rules.TYPE, f"the type went from {_named(before)} to {_named(after)}", at, *terms
        )


def _named(types: frozenset[str]) -> str:
    return "any" if types == ALL_TYPES else " or ".join(type_names(types)) or "none"


def _values(old: Side, new: Side) -> Iterator[KeywordEdit]:
    before, after = (side.constraint(Schema.enum, Schema.const) for side in (old, new))
    if before is after:
        return
    old_entries, new_entries, at = (
        _allowed(old, before),
        _allowed(new, after),
        new.at(Schema.enum, Schema.const),
    )
    if old_entries is None or new_entries is None:
        what = "no longer limited to " if new_entries is None else "now limited to "
        yield KeywordEdit(rules.ENUM, what + shown(old_entries or new_entries), at, before, after)
        return
    if gone := [value for value in old_entries if not holds(after, value)]:
        what = f"the allowed values lost {shown(gone)}"
        yield KeywordEdit(rules.ENUM, what, at, t.ANYTHING, t.negation(t.among(gone)))
    if added := [value for value in new_entries if not holds(before, value)]:
        what = f"the allowed values gained {shown(added)}"
        yield KeywordEdit(rules.ENUM, what, at, t.negation(t.among(added)), t.ANYTHING)


def _required(old: Side, new: Side) -> Iterator[KeywordEdit]:
    for name in new.required:
        if name not in old.required:
            part = next(part for part in new if name in part.required)
            at = part.at(Schema.required, written(part)["required"].index(name))
            what = f"the property {shown(name)} is now required"
            yield KeywordEdit(rules.REQUIRED, what, at, t.ANYTHING, t.required(name))
    for name in old.required:
        if name not in new.required:
            what = f"the property {shown(name)} is no longer required"
            yield KeywordEdit(
                rules.REQUIRED, what, new.at(Schema.required), t.required(name), t.ANYTHING
            )


def _other_keywords(old: Side, new: Side) -> Iterator[KeywordEdit]:
    for keyword, rule in (_SIMPLE | _COMPOUND).items():
        before, after = old.constraint(keyword), new.constraint(keyword)
        if before is after:
            continue
        if keyword in _SIMPLE:
            what = transition(keyword.name, _stated(old, keyword), _stated(new, keyword))
        else:
            verb = "changed" if new.stating(keyword) else "was removed"
            subject = _WORDS.get(keyword.name, keyword.name)
            what = f"{subject} {verb if old.stating(keyword) else 'was added'}"
        yield KeywordEdit(rule, what, new.at(keyword), before, after)


def _format(old: Side, new: Side) -> Iterator[KeywordEdit]:
    def constraint(side: Side) -> t.Term:
        found = [side.constraint(Schema.format)]
        for name in side.all(Schema.format):
            if bound := INTEGER_FORMATS.get(name):
                found.append(t.AtLeast(t.NUMBERS, Fraction(-bound), False))
                found.append(t.at_most(t.NUMBERS, Fraction(bound - 1)))
        return t.all_of(found)

    before, after = _stated(old, Schema.format), _stated(new, Schema.format)
    if before != after:
        what, terms = transition("format", before, after), (constraint(old), constraint(new))
        only_describes = terms[0] is terms[1] and None not in (before, after)
        yield KeywordEdit(
            rules.FORMAT, what, new.at(Schema.format), *terms, always_listed=only_describes
        )


def _member_constraint(term: t.Term, name: str) -> t.Term:
    rules_for_members = (part for part in t.parts_of(term) if isinstance(part, t.Members))
    return t.all_of(rule.values for rule in rules_for_members if holds(rule.names, name))


def _stated(side: Side, keyword: Keyword[Any]) -> str | None:
    values = {shown(written(part)[keyword.name]) for part in side.stating(keyword)}
    return " and ".join(sorted(values)) or None


def _allowed(side: Side, constraint: t.Term) -> list[Json] | None:
    return (
        None
        if side.values is None
        else [value for value in side.values if holds(constraint, value)]
    )
