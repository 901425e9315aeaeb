"""Why a value is invalid, worded so that a model can correct its call.

A message quotes the schema and never the value. Only its `path` can hold the caller's text:
the keys that lead to the value.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from jsonschema_rs import ValidationError

from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import Json, dumps, json_type, lookup, pointer
from skillc.core.schema.model import KEYWORDS, JsonPath, JsonSchema, Schema, Schemas
from skillc.core.schema.sets import SchemaSet, conjuncts

SOURCE_PATTERN = "x-skillc-source-pattern"
TIMED_PATTERN = "x-skillc-timed-pattern"
UNIQUE_ITEMS = "x-skillc-unique-items"
EXACT = "x-skillc-exact-"
"""The prefix of a bound that skillc compares itself."""
FAILED_REFERENCE = "x-skillc-failed-reference"
FAILED_UNION = "x-skillc-failed-union"

_MAX_LISTED = 30
_SINGULARS = {"characters": "character", "items": "item", "properties": "property"}
_FORMAT_EXAMPLES = {
    "date": "2026-01-31",
    "date-time": "2026-01-31T09:30:00Z",
    "time": "09:30:00Z",
    "duration": "P1DT12H",
    "email": "name@example.com",
    "uri": "https://example.com/page",
    "uuid": "3fa85f64-5717-4562-b3fc-2c963f66afa6",
}


@dataclass(frozen=True)
class ValidationIssue:
    path: JsonPath
    rule: str
    """The JSON Schema keyword that failed."""
    message: str

    @property
    def location(self) -> str:
        return pointer(*self.path)

    def below(self, *path: str | int) -> "ValidationIssue":
        return ValidationIssue((*path, *self.path), self.rule, self.message)


Follow = Callable[[str, Json], list[ValidationIssue]]
"""Validates a value against the definition with this name, and returns the issues."""


def worded(keyword: str, value: Json) -> str:
    """A phrase such as "must be at least 1". It is empty for a keyword without a wording."""
    wording = KEYWORDS[keyword].wording if keyword in KEYWORDS else ""
    sentence = wording.format(dumps(value)) if "{}" in wording else wording
    for plural, singular in _SINGULARS.items():
        sentence = sentence.replace(f" 1 {plural}", f" 1 {singular}")
    return sentence


def explain(
    error: ValidationError, root: JsonSchema, value: Json, follow: Follow
) -> Iterator[ValidationIssue]:
    path = exact_path(value, error.instance_path)
    while _has_empty_key(found := lookup(value, path)) and found != error.instance:
        path += ("",)
    details = error.kind.as_dict()
    rule = str(error.schema_path[-1]) if error.schema_path else "schema"
    owner = failed_schema(root, error.schema_path)
    if FAILED_REFERENCE in owner:
        inside = follow(owner[FAILED_REFERENCE], found)
        yield from (issue.below(*path) for issue in inside)
    elif FAILED_UNION in owner:
        amount = "one" if owner[FAILED_UNION] == "anyOf" else "exactly one"
        yield ValidationIssue(path, owner[FAILED_UNION], f"must fit {amount} of the alternatives")
    elif "context" in details and not all(details["context"]):
        yield ValidationIssue(path, rule, "must fit exactly one alternative, but fits several")
    elif "context" in details:
        options = [
            [
                issue
                for inner in branch[:_MAX_LISTED]
                for issue in explain(inner, root, value, follow)
            ]
            for branch in details["context"]
        ]
        yield from _explain_union(path, rule, options)
    elif "property" in details:
        reason = "is required" if rule == "required" else _required_by(owner, details["property"])
        yield ValidationIssue((*path, details["property"]), rule, reason)
    elif rule in ("additionalProperties", "unevaluatedProperties") and (
        keys := details.get("unexpected") or _keys_of_closed(owner, rule, found)
    ):
        # If a subschema fails, its properties count as unevaluated too. Those are not reported.
        is_whole = rule == "unevaluatedProperties"
        known = _declared_names(owner, root) if is_whole else owner.get("properties", {})
        for key in (key for key in keys if key not in known):
            yield ValidationIssue((*path, key), rule, _not_allowed(key, known))
    elif isinstance(details.get("error"), ValidationError):
        for issue in explain(details["error"], root, "", follow):
            yield ValidationIssue(
                path, "propertyNames", f"has a property whose name {issue.message}"
            )
    elif error.kind.name == "falseSchema":
        yield ValidationIssue(path, "not", "is not allowed")
    else:
        yield ValidationIssue(path, *_plain_wording(rule, owner, error))


def _plain_wording(rule: str, owner: dict[str, Any], error: ValidationError) -> tuple[str, str]:
    stated = owner.get(rule)
    if rule.startswith(EXACT):
        return (keyword := rule.removeprefix(EXACT)), worded(keyword, stated)
    if rule in ("pattern", TIMED_PATTERN) and SOURCE_PATTERN in owner:
        return "pattern", f"must match the pattern {owner[SOURCE_PATTERN]}"
    if rule == UNIQUE_ITEMS:
        return "uniqueItems", Schema.unique_items.wording
    if rule == "unevaluatedItems":
        return rule, "has more items than are allowed"
    if rule == "type" and stated:
        wanted = stated if isinstance(stated, str) else " or ".join(stated)
        return rule, f"must be of type {wanted}, not {json_type(error.instance)}"
    if rule == "enum" and stated:
        more = ", ..." if len(stated) > _MAX_LISTED else ""
        return rule, f"must be one of {', '.join(map(dumps, stated[:_MAX_LISTED]))}{more}"
    if rule == "format" and stated:
        example = f", such as {_FORMAT_EXAMPLES[stated]}" if stated in _FORMAT_EXAMPLES else ""
        return rule, f"must have the format {stated}{example}"
    if rule == "not" and stated == {}:
        hiding = next((key for key in ("readOnly", "writeOnly") if owner.get(key)), None)
        return (hiding, f"is {hiding}: leave it out") if hiding else (rule, "is not allowed")
    if rule == "not":
        return rule, f"must not match {dumps(stated)[:200]}"
    return rule, (rule in owner and worded(rule, stated)) or error.message


def _explain_union(
    path: JsonPath, rule: str, options: list[list[ValidationIssue]]
) -> Iterator[ValidationIssue]:
    if not all(options):
        return

    def is_other_kind(issue: ValidationIssue, rules: tuple[str, ...], depth: int) -> bool:
        return issue.rule in rules and len(issue.path) == len(path) + depth

    # Guess which branch the caller meant: first by its type, and then by its discriminator.
    for rules, depth in ((("type",), 0), (("const", "enum"), 1)):
        close = [
            option for option in options if not any(is_other_kind(f, rules, depth) for f in option)
        ]
        options = close or options
    if len(options) == 1:
        yield from options[0]
        return
    tags = [[f for f in option if is_other_kind(f, ("const", "enum"), 1)] for option in options]
    if all(tags) and len({found[0].path for found in tags}) == 1:
        allowed = dict.fromkeys(found[0].message.removeprefix("must be ") for found in tags)
        yield ValidationIssue(tags[0][0].path, "enum", f"must be {' or '.join(allowed)}"[:1000])
        return
    summaries = dict.fromkeys(
        " and ".join(_summary(issue, len(path)) for issue in option[:3]) for option in options
    )
    listed = "; or ".join(list(summaries)[:10])
    yield ValidationIssue(path, rule, f"fits none of the alternatives: {listed}"[:1000])


def _summary(issue: ValidationIssue, depth: int) -> str:
    """Names only a required property, since any other name may be the caller's text."""
    inside = issue.path[depth:]
    if not inside:
        return f"it {issue.message}"
    if issue.rule == "required":
        return f"{inside[-1]} {issue.message}"
    return f"a value in it {issue.message}"


def exact_path(value: Json, reported_path: list[str | int]) -> JsonPath:
    """jsonschema-rs reports a key of digits as a number, and leaves an empty key out."""
    path: list[str | int] = []
    for reported in reported_path:
        while (step := _segment_in(value, reported)) is None and _has_empty_key(value):
            path.append("")
            value = value[""]
        if step is None:
            break
        path.append(step)
        value = value[step]
    return tuple(path)


def _segment_in(value: Json, reported: str | int) -> str | int | None:
    if isinstance(value, list):
        return reported if isinstance(reported, int) and reported < len(value) else None
    if not isinstance(value, dict):
        return None
    if str(reported) in value:
        return str(reported)
    spellings = value if isinstance(reported, int) else ()
    return next((k for k in spellings if k and (k.lstrip("+0") or "0") == str(reported)), None)


def _has_empty_key(value: Json) -> bool:
    return isinstance(value, dict) and "" in value


def failed_schema(root: JsonSchema, schema_path: list[str | int]) -> dict[str, Any]:
    """The subschema that holds the keyword that failed."""
    node = lookup(root, exact_path(root, schema_path)[:-1])
    return node if isinstance(node, dict) else {}


def _keys_of_closed(owner: dict[str, Any], rule: str, instance: Json) -> list[str]:
    return list(instance) if owner.get(rule) is False and isinstance(instance, dict) else []


def _required_by(owner: dict[str, Any], name: str) -> str:
    causes = [key for key, needs in owner.get("dependentRequired", {}).items() if name in needs]
    return f"is required when {' or '.join(causes)} is given" if causes else "is required"


def _declared_names(owner: dict[str, Any], root: JsonSchema) -> list[str]:
    """The properties of a schema and its conjuncts, including those inside explainer markers."""
    definitions = root.get("$defs", {}) if isinstance(root, dict) else {}
    parts = list(conjuncts(Schemas(definitions).compile(owner)))
    for part in parts:
        if part.if_ and part.else_ and FAILED_REFERENCE in part.else_.keywords:
            parts += (inner for inner in conjuncts(part.if_) if inner not in parts)
    return list(SchemaSet(parts).properties)


def _not_allowed(key: str, known: Collection[str]) -> str:
    if not known or len(known) > 5 * _MAX_LISTED:
        return "is not an allowed property"
    return f"is not an allowed property; {suggestion(key[:100], known)}"
