"""Changes to a skill's settings, limits and types, and to its rate limits and idempotency."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, shown
from skillc.compiler.diff.operations import paired, title
from skillc.compiler.diff.schemas import is_same
from skillc.core.contract.model import Contract, Limits, Operation
from skillc.core.diagnostics import Rule
from skillc.core.jsonvalue import Json, descendants, pointer
from skillc.core.schema.model import Schema, with_subschemas

_REQUEST_LIMITS = ("body_bytes", "depth", "number_digits", "parts")
_RICH_FORMATS = ("date", "date-time", "time")
_PROSE = ("description", "title", "examples", "example")


def permission_changes(old: Contract | None, new: Contract) -> Iterator[Change]:
    yield from _settings(old, new)
    for before, after in paired(old, new):
        if after:
            yield from _rate_limit(before, after)
            yield from _idempotency(before, after)
    if old is None:
        yield from _limits(replace(new.limits, temp_bytes=0), new.limits)
    else:
        yield from _limits(old.limits, new.limits)
        yield from _types(old, new)


def for_review(rule: Rule, place: str, what: str, *steps: str) -> Change:
    """A change that needs a review. `steps` lead to it from `x-skill`."""
    return Change(rule.id, Impact.REVIEW, place, what, pointer("x-skill", *steps))


def _rate_limit(old: Operation | None, new: Operation) -> Iterator[Change]:
    before, after = old.rate_limit if old else None, new.rate_limit
    if before != after:
        what = f"x-rate-limit went from {before or 'none'} to {after or 'none'}"
        what += ", beyond which a caller gets 429 with Retry-After" if after else ""
        at = new.pointer + "/x-rate-limit"
        yield Change(rules.RATE_LIMIT.id, Impact.REVIEW, title(new), what, at)


def _idempotency(old: Operation | None, new: Operation) -> Iterator[Change]:
    rule, at = rules.IDEMPOTENCY.id, new.pointer + "/x-idempotent"
    before = old.idempotency_key if old else None
    if new.idempotency_key and not before:
        what = "is now x-idempotent: a repeated Idempotency-Key gets the stored answer, 409 or 422"
        yield Change(rule, Impact.REVIEW, title(new), what, at)
    elif before and not new.idempotency_key:
        what = "is no longer x-idempotent, so a repeated call runs again"
        yield Change(rule, Impact.BREAKING, title(new), what, at, "callers that retry")


def _settings(old: Contract | None, new: Contract) -> Iterator[Change]:
    old_entries = old.settings if old else {}
    for name in differing(old_entries, new.settings):
        what = "was removed"
        if name in new.settings:
            schema = shown(_expanded(new.settings[name]), 200)
            what = f"{'is now' if name in old_entries else 'is new:'} {schema}"
        yield for_review(rules.SETTING, f"setting {name}", what, "settings", name)


def differing(
    old_entries: Mapping[str, Schema], new_entries: Mapping[str, Schema]
) -> Iterator[str]:
    for name in {**old_entries, **new_entries}:
        in_both = name in old_entries and name in new_entries
        if not in_both or not is_same(_expanded(old_entries[name]), _expanded(new_entries[name])):
            yield name


def _expanded(schema: Schema, ancestors: tuple[Schema, ...] = ()) -> Json:
    """The schema without its descriptions, and with all but recursive references inlined."""
    if not schema.keywords:
        return schema.source
    bare = {key: value for key, value in schema.keywords.items() if key not in (*_PROSE, "$ref")}
    bare = with_subschemas(bare, lambda _, child: _expanded(child, ancestors))
    if schema.ref is None:
        return bare
    if schema.ref in ancestors:
        return bare | {"$ref": ancestors.index(schema.ref)}
    target = _expanded(schema.ref, (*ancestors, schema.ref))
    return bare | {"$ref": target} if bare else target


def _limits(old: Limits, new: Limits) -> Iterator[Change]:
    for name in (field.name for field in fields(Limits)):
        before, after = getattr(old, name), getattr(new, name)
        if before != after:
            what = f"the limit {name} went from {before} to {after}"
            if name == "temp_bytes" and not before:
                what = f"may now write {after} bytes of temporary files in a call (temp_bytes)"
            change = for_review(rules.LIMIT, "", what, "limits", name)
            if name in _REQUEST_LIMITS and after < before:
                change = replace(change, impact=Impact.BREAKING, affected="callers that send more")
            yield change


def _types(old: Contract, new: Contract) -> Iterator[Change]:
    if old.types == new.types:
        return
    change = for_review(rules.TYPES, "", f"types went from {old.types} to {new.types}", "types")
    formats = (node.get("format") for node in descendants(new.document) if isinstance(node, dict))
    if new.types == "rich" and any(name in _RICH_FORMATS for name in formats):
        affected = "callers that send what Python cannot hold, such as a leap second"
        change = replace(change, impact=Impact.POSSIBLY_BREAKING, affected=affected)
    yield change
