"""Changes to what a skill may touch, and to its other declarations in `x-skill`."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, shown
from skillc.compiler.diff.operations import MessageComparer, paired, route, title
from skillc.compiler.diff.schemas import is_same
from skillc.core.contract.model import Api, Contract, Limits, Operation, Query
from skillc.core.diagnostics import Rule
from skillc.core.jsonvalue import Json, descendants, pointer
from skillc.core.schema.model import Schema, with_subschemas

_REQUEST_LIMITS = ("body_bytes", "depth", "number_digits", "parts")
_RICH_FORMATS = ("date", "date-time", "time")
_PROSE = ("description", "title", "examples", "example")


def permission_changes(old: Contract | None, new: Contract) -> Iterator[Change]:
    yield from _queries(old, new)
    yield from _settings(old, new)
    for before, after in paired(old, new):
        if after:
            yield from _rate_limit(before, after)
            yield from _idempotency(before, after)
    for name in {**(old.upstreams if old else {}), **new.upstreams}:
        yield from _upstream(
            name, old.upstreams.get(name) if old else None, new.upstreams.get(name)
        )
    yield from _skills(old, new)
    if old is None:
        yield from _limits(replace(new.limits, temp_bytes=0), new.limits)
    else:
        yield from _database(old, new)
        yield from _limits(old.limits, new.limits)
        yield from _types(old, new)


def queries_of(contract: Contract | None) -> Mapping[str, Query]:
    return contract.database.queries if contract and contract.database else {}


def upstream_pointer(name: str) -> str:
    return pointer("x-skill", "upstreams", name, "document")


def _review(rule: Rule, place: str, what: str, *steps: str) -> Change:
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


def _queries(old: Contract | None, new: Contract) -> Iterator[Change]:
    old_entries, new_entries = queries_of(old), queries_of(new)
    for name, query in {**old_entries, **new_entries}.items():
        place, steps = f"query {name}", ("database", "queries", name)
        does = f"{'writes' if query.writes else 'reads'}: {' '.join(query.sql.split())}"
        if name not in new_entries:
            yield replace(_review(rules.QUERY, place, "was removed", *steps), impact=Impact.SAFE)
        elif old is None or name not in old_entries:
            yield _review(rules.QUERY, place, f"is new, and {does}", *steps)
        else:
            before = old_entries[name]
            if before.sql.strip() != query.sql.strip():
                yield _review(rules.QUERY, place, f"changed, and now {does}", *steps, "sql")
            if before.rows != query.rows:
                what = f"rows went from {before.rows or 'a count'} to {query.rows or 'a count'}"
                yield _review(rules.QUERY, place, what, *steps, "rows")
            for key in ("params", "columns"):
                for member in _differing(getattr(before, key), getattr(query, key)):
                    what = f"{member} changed in its {key}"
                    yield _review(rules.QUERY, place, what, *steps, key, member)


def _database(old: Contract, new: Contract) -> Iterator[Change]:
    before, after = old.database, new.database
    if before and after and before.dialect != after.dialect:
        what = f"the dialect went from {before.dialect} to {after.dialect}"
        yield _review(rules.DATABASE, "database", what, "database", "dialect")
    if before and after and before.ddl.split() != after.ddl.split():
        what = "the schema changed; skillc never applies it to a configured database"
        yield _review(rules.DATABASE, "database", what, "database", "schema")


def _settings(old: Contract | None, new: Contract) -> Iterator[Change]:
    old_entries = old.settings if old else {}
    for name in _differing(old_entries, new.settings):
        what = "was removed"
        if name in new.settings:
            schema = shown(_expanded(new.settings[name]), 200)
            what = f"{'is now' if name in old_entries else 'is new:'} {schema}"
        yield _review(rules.SETTING, f"setting {name}", what, "settings", name)


def _differing(
    old_entries: Mapping[str, Schema], new_entries: Mapping[str, Schema]
) -> Iterator[str]:
    for name in {**old_entries, **new_entries}:
        in_both = name in old_entries and name in new_entries
        if not in_both or not is_same(_expanded(old_entries[name]), _expanded(new_entries[name])):
            yield name


def _expanded(schema: Schema, ancestors: tuple[Schema, ...] = ()) -> Json:
    """Without prose, and without references other than recursive ones."""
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


def _upstream(name: str, old: Api | None, new: Api | None) -> Iterator[Change]:
    place, steps = f"upstream {name}", ("upstreams", name, "operations")
    messages = MessageComparer(old, new) if old and new else None
    for before, after in paired(old, new):
        if before and not after:
            gone = _review(rules.UPSTREAM, place, f"may no longer call {_call(before)}", *steps)
            yield replace(gone, impact=Impact.SAFE)
        elif after and not before:
            yield _review(rules.UPSTREAM, place, f"may now call {_call(after)}", *steps)
        elif before and after and messages:
            if _call(before) != _call(after):
                what = f"{_call(before)} became {_call(after)}"
                yield _review(rules.UPSTREAM, place, what, *steps)
            if old and new and not is_same(_credentials(old, before), _credentials(new, after)):
                what = f"{title(after)} takes its secret differently"
                yield _review(rules.UPSTREAM, place, what, *steps)
            for change in messages.changes(before, after, f"{place}, {title(after)}"):
                # The skill is the caller here, so its own callers are not affected.
                yield replace(
                    change,
                    rule=rules.UPSTREAM.id,
                    impact=Impact.REVIEW,
                    what=change.what + ("; this may break the handlers" if change.breaks else ""),
                    pointer=upstream_pointer(name) + change.pointer,
                )
    if old and new and _servers(old) != _servers(new):
        what = f"its servers went from {shown(_servers(old))} to {shown(_servers(new))}"
        yield _review(rules.UPSTREAM, place, what, "upstreams", name, "document", "servers")


def _skills(old: Contract | None, new: Contract) -> Iterator[Change]:
    """Only the list counts. A change to the other skill's messages is in that skill's own diff."""
    earlier = old.skills if old else {}
    for name in {**earlier, **new.skills}:
        place, steps = f"skill {name}", ("skills", name)
        for before, after in paired(earlier.get(name), new.skills.get(name)):
            if before and not after:
                gone = _review(rules.UPSTREAM, place, f"may no longer call {_call(before)}", *steps)
                yield replace(gone, impact=Impact.SAFE)
            elif after and (not before or after.writes > before.writes):
                yield _review(rules.UPSTREAM, place, f"may now call {_call(after)}", *steps)


def _call(operation: Operation) -> str:
    name = f"{operation.operation_id}, " if operation.operation_id else ""
    return f"{name}{route(operation)} ({'writes' if operation.writes else 'reads'})"


def _credentials(api: Api, operation: Operation) -> Json:
    schemes = api.document.get("components", {}).get("securitySchemes", {})
    return [
        [[schemes.get(name, {}).get(key) for key in ("type", "scheme", "in", "name")], list(scopes)]
        for alternative in operation.security
        for name, scopes in alternative.items()
    ]


def _servers(api: Api) -> list[Json]:
    return [server.get("url") for server in api.document.get("servers", ())]


def _limits(old: Limits, new: Limits) -> Iterator[Change]:
    for name in (field.name for field in fields(Limits)):
        before, after = getattr(old, name), getattr(new, name)
        if before != after:
            what = f"the limit {name} went from {before} to {after}"
            if name == "temp_bytes" and not before:
                what = f"may now write {after} bytes of temporary files in a call (temp_bytes)"
            change = _review(rules.LIMIT, "", what, "limits", name)
            if name in _REQUEST_LIMITS and after < before:
                change = replace(change, impact=Impact.BREAKING, affected="callers that send more")
            yield change


def _types(old: Contract, new: Contract) -> Iterator[Change]:
    if old.types == new.types:
        return
    change = _review(rules.TYPES, "", f"types went from {old.types} to {new.types}", "types")
    formats = (node.get("format") for node in descendants(new.document) if isinstance(node, dict))
    if new.types == "rich" and any(name in _RICH_FORMATS for name in formats):
        affected = "callers that send what Python cannot hold, such as a leap second"
        change = replace(change, impact=Impact.POSSIBLY_BREAKING, affected=affected)
    yield change
