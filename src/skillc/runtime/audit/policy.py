"""What a schema lets the log show of a value, worked out once for each schema."""

from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from itertools import product
from math import prod

from skillc.core.jsonvalue import Json
from skillc.core.schema.allowance import AllowanceExceededError
from skillc.core.schema.model import (
    DEFAULT_PATTERN_TIMEOUT,
    Keyword,
    Schema,
    compile_schema,
    per_schema,
)
from skillc.core.schema.patterns import TimeBudget
from skillc.core.schema.sets import SchemaSet, applicable, conjuncts
from skillc.core.schema.validator import Validator
from skillc.core.schema.views import standalone, view

SCALARS = frozenset({str, int, float, Decimal, bool, type(None)})
MAX_CHARACTERS = 256

_MAX_ALTERNATIVES = 32
_MAX_CACHED = 10_000
_PATTERN_SECONDS = 0.002
_NOTHING = compile_schema(False)
_MEMBER_KEYWORDS = (
    *(Schema.properties, Schema.pattern_properties, Schema.additional_properties),
    *(Schema.property_names, Schema.required, Schema.items, Schema.prefix_items),
)

_Union = tuple[Schema, Keyword[Sequence[Schema]]]
_Cache = dict[tuple[frozenset[Schema], frozenset[Schema], frozenset[_Union]], "RedactionPolicy"]


class RedactionPolicy:
    """Only a schema that certainly applies can reveal a value. Any that may apply can hide it."""

    def __init__(
        self, certain: SchemaSet, possible: SchemaSet, decided: frozenset[_Union], cache: _Cache
    ) -> None:
        self._certain, self._possible = certain, possible
        self._decided, self._cache = decided, cache
        self._children: dict[str | int | tuple[str, ...], RedactionPolicy] = {}
        self._branches: dict[tuple[Schema, ...], RedactionPolicy] = {}
        self.private = True in possible.all(Schema.pii, Schema.subject)
        self.public = False in certain.all(Schema.pii)
        self.impossible = any(part.is_false for part in certain)
        self.types = certain.types
        self.names = frozenset((*possible.properties, *possible.required))
        self.unions = [union for union in certain.unions() if union not in decided]
        self.describes_members = possible.has(*_MEMBER_KEYWORDS)
        self._values = [] if self.impossible else certain.values
        self._scalars = {_key(value) for value in self._values or () if type(value) in SCALARS}
        self._possible_values = [value for part in possible for value in part.values or ()]
        self.is_unmarked = not (self.private or self.public or self.unions)
        self.is_plain = self.is_unmarked and self._values is None and not self._possible_values
        """Whether its scalars are logged as their type and length."""
        self.is_plain_object = self.is_plain and "object" in self.types and self.describes_members
        has_one_item_schema = self.describes_members and not possible.prefix_length
        self.is_plain_array = self.is_plain and "array" in self.types and has_one_item_schema

    def lists(self, value: Json) -> bool:
        """Whether the value is in the schema's `enum` or `const`."""
        if type(value) not in SCALARS:
            return self._values is not None and value in self._values
        return _key(value) in self._scalars

    def may_list(self, value: Json) -> bool:
        """Whether any schema that may apply has the value in its `enum` or `const`."""
        return value in self._possible_values

    def is_enum(self, value: Json) -> bool:
        """Whether the value's type or length could tell which of the listed values was meant."""
        if type(value) in SCALARS:
            return value is not None and bool(self._possible_values)
        return self.may_list(value)

    def fits(self, scalar: Json) -> bool:
        try:
            return self._validator is None or self._validator.accepts(scalar)
        except ValueError:  # Such as half of a surrogate pair.
            return False
        except AllowanceExceededError:
            return False

    def alternatives(self, value: Json, kind: str) -> "list[RedactionPolicy] | None":
        """A policy without unions for each way in which this one may apply; None if too many."""
        resolved: list[RedactionPolicy] = []
        for policy in (pending := [self]):
            if not policy.unions:
                resolved.append(policy)
                continue
            choices = [
                _candidates(part.get(keyword), value, kind) for part, keyword in policy.unions
            ]
            if len(pending) + prod(map(len, choices)) > _MAX_ALTERNATIVES:
                return None
            pending += map(policy._with_branches, product(*choices))
        return resolved

    def member(self, key: str) -> "RedactionPolicy":
        if known := self._children.get(key):
            return known
        is_declared = key in self.names
        # A declared name is matched only once, and is not a caller's text.
        budget = TimeBudget(DEFAULT_PATTERN_TIMEOUT if is_declared else _PATTERN_SECONDS)
        matched = self._possible.matching_patterns(key, budget)
        if budget.left <= 0 or (not is_declared and not matched and self._is_closed):
            return policy_for(_NOTHING)
        slot = key if is_declared else matched
        if slot not in self._children:
            possible = self._possible.of_matched(key, matched)
            possible += [] if is_declared else self._possible.all(Schema.unevaluated_properties)
            certain = self._certain.of_matched(key, matched)
            self._children[slot] = _policy(self._cache, certain, possible)
        return self._children[slot]

    def item(self, index: int) -> "RedactionPolicy":
        index = min(index, self._possible.prefix_length)
        if index not in self._children:
            possible = self._possible.of_item(index)
            possible += self._possible.all(Schema.contains, Schema.unevaluated_items)
            self._children[index] = _policy(self._cache, self._certain.of_item(index), possible)
        return self._children[index]

    @cached_property
    def keys(self) -> "RedactionPolicy":
        names = Schema.property_names
        return _policy(self._cache, self._certain.all(names), self._possible.all(names))

    @cached_property
    def members(self) -> "dict[str, RedactionPolicy]":
        return {name: self.member(name) for name in self.names}

    @cached_property
    def first_item(self) -> "RedactionPolicy":
        return self.item(0)

    def only_branch(self, value: dict[str, Json]) -> "RedactionPolicy | None":
        """The alternative that the object's tag selects, if it selects exactly one."""
        key, branches = self._branches_by_tag
        return branches.get(tag) if type(tag := value.get(key)) is str else None

    @cached_property
    def _branches_by_tag(self) -> "tuple[str, dict[str, RedactionPolicy]]":
        union = self.unions[0][0].get(self.unions[0][1]) if len(self.unions) == 1 else ()
        tags = [policy_for(branch)._tags for branch in union]
        # With other tags too, the branch could still be ruled out.
        if not tags or any(len(own) != 1 or own.keys() != tags[0].keys() for own in tags):
            return "", {}
        [key] = tags[0]
        listed = (tag for own in tags for tag in own[key]._values or () if type(tag) is str)
        found = {tag: self.alternatives({key: tag}, "object") or [] for tag in listed}
        is_by_tag = all(policy_for(branch)._values is None for branch in union)
        return key, {tag: one[0] for tag, one in found.items() if len(one) == 1 and is_by_tag}

    def may_apply(self, value: Json, kind: str) -> bool:
        """A cheap test by type, listed values and tags, which rules out most branches."""
        if kind not in self.types or (self._values is not None and not self.lists(value)):
            return False
        tags = self._tags.items() if kind == "object" else ()
        return all(tag.lists(value[name]) for name, tag in tags if name in value)

    @cached_property
    def _is_closed(self) -> bool:
        return any(rest.is_false for rest in self._certain.all(Schema.unevaluated_properties))

    @cached_property
    def _validator(self) -> Validator | None:
        if not (parts := list(self._certain)):
            return None
        whole = parts[0].schemas.compile({"allOf": parts})
        return Validator(standalone(view(whole, "request")), _PATTERN_SECONDS)

    @cached_property
    def _tags(self) -> "dict[str, RedactionPolicy]":
        return {name: policy for name, policy in self.members.items() if policy._values}

    def _with_branches(self, branches: tuple[Schema, ...]) -> "RedactionPolicy":
        if branches not in self._branches:
            certain, decided = [*self._certain, *branches], self._decided.union(self.unions)
            self._branches[branches] = _policy(self._cache, certain, self._possible.parts, decided)
        return self._branches[branches]


@per_schema
def policy_for(schema: Schema) -> RedactionPolicy:
    return _policy({}, [schema], [])


def _policy(
    cache: _Cache,
    certain: Sequence[Schema],
    possible: Sequence[Schema],
    decided: frozenset[_Union] = frozenset(),
) -> RedactionPolicy:
    """Equal sets of schemas share one policy, so a recursive schema needs only a few."""
    all_certain, all_possible = conjuncts(*certain), applicable(*certain, *possible)
    key = frozenset(all_certain), frozenset(all_possible), decided
    if key not in cache:
        if len(cache) > _MAX_CACHED:
            cache.clear()
        cache[key] = RedactionPolicy(all_certain, all_possible, decided, cache)
    return cache[key]


def _candidates(union: Sequence[Schema], value: Json, kind: str) -> Sequence[Schema]:
    return [branch for branch in union if policy_for(branch).may_apply(value, kind)] or union


def _key(scalar: Json) -> tuple[bool, Json]:
    """A key that tells 1 from True, which Python treats as equal and JSON does not."""
    return type(scalar) is bool, scalar
