"""Seeded schemas over a small vocabulary, their neighbours, and values that tell them apart."""

import copy

from skillc.core.schema.model import subschemas

NAMES = ["a", "b", "xa"]
TYPES = ["string", "integer", "number", "boolean", "null", "object", "array"]
PATTERNS = ["^a", "^[a-c]+$", "^[a-z]*$", "b$", "^.{2}$", r"^\d+$", "a|^$", "^(?!a)", r"\bb"]
SCALARS = [None, True, False, -1, 0, 1, 2, 3, 4, 6, 0.5, 1.5, 2.25, -0.5]
SCALARS += ["", "a", "b", "ab", "abc", "zz", "12", "a\n", "A b", "2026-01-31", "a@b.example"]


def schema(rng, depth=2, recursive=False):
    if rng.random() < 0.08:
        return rng.random() < 0.6
    if recursive and rng.random() < 0.25:
        return {"$ref": "#/components/schemas/Root"}
    made = {}
    for _ in range(rng.randint(1, 3)):
        made |= keywords(rng, depth, recursive)
    return made


def keywords(rng, depth, recursive):
    def same_value():
        return schema(rng, depth - 1, recursive)

    def inside():
        return schema(rng, depth - 1, recursive=True)

    def small():
        return rng.randint(0, 3)

    def names():
        return rng.sample(NAMES, rng.randint(1, 2))

    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    sizes = [end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")]
    flat = [
        lambda: {"type": rng.choice(TYPES)},
        lambda: {"type": rng.sample(TYPES, 2)},
        lambda: {"enum": [value(rng, 1) for _ in range(3)]},
        lambda: {"const": value(rng, 1)},
        lambda: {rng.choice(bounds): rng.choice([0, 1, 1.5, 3])},
        lambda: {"multipleOf": rng.choice([0.5, 1, 2, 3])},
        lambda: {rng.choice(sizes): small()},
        lambda: {rng.choice(sizes): small()},
        lambda: {"pattern": rng.choice(PATTERNS)},
        lambda: {"format": rng.choice(["date", "email", "int32", "password", "byte"])},
        lambda: {"uniqueItems": True},
        lambda: {"required": names()},
        lambda: {"dependentRequired": {rng.choice(NAMES): names()}},
        lambda: {rng.choice(["readOnly", "writeOnly"]): True},
        lambda: {rng.choice(["additionalProperties", "unevaluatedProperties"]): False},
    ]
    nested = [
        lambda: {"properties": {name: inside() for name in names()}},
        lambda: {"type": "object", "properties": {name: inside() for name in names()}},
        lambda: {"patternProperties": {rng.choice(["^x", "a$"]): inside()}},
        lambda: {rng.choice(["additionalProperties", "unevaluatedProperties"]): inside()},
        lambda: {"propertyNames": rng.choice([{"maxLength": 1}, {"enum": names()}])},
        lambda: {"dependentSchemas": {rng.choice(NAMES): same_value()}},
        lambda: {"type": "array", "items": inside()},
        lambda: {rng.choice(["items", "unevaluatedItems", "contains"]): inside()},
        lambda: {"prefixItems": [inside() for _ in range(rng.randint(1, 2))]},
        lambda: {"contains": inside(), rng.choice(["minContains", "maxContains"]): small()},
        lambda: {rng.choice(["allOf", "anyOf", "oneOf"]): [same_value(), same_value()]},
        lambda: {rng.choice(["anyOf", "oneOf"]): [same_value() for _ in range(3)]},
        lambda: {"not": same_value()},
        lambda: {"if": same_value(), "then": same_value(), "else": same_value()},
    ]
    return rng.choice(nested if depth and rng.random() < 0.6 else flat)()


def neighbour(rng, original):
    """A copy with a keyword dropped, added or replaced somewhere."""
    changed = copy.deepcopy(original)
    found = [changed]
    for each in found:
        found += (inner for _, inner in subschemas(each) if isinstance(inner, dict))
    target = rng.choice(found)
    if target and rng.random() < 0.5:
        del target[rng.choice(sorted(target))]
    else:
        target.update(keywords(rng, 1, recursive=False))
    return changed


def value(rng, depth=2):
    shape = rng.random()
    if not depth or shape < 0.3:
        return rng.choice(SCALARS)
    if shape < 0.6:
        return [value(rng, depth - 1) for _ in range(rng.randint(0, 4))]
    return {name: value(rng, depth - 1) for name in rng.sample([*NAMES, "c"], rng.randint(0, 4))}
