"""Rules for `x-effects`, and for what ties rows to the caller."""

import re
from collections.abc import Iterator

from skillc.compiler.lint.rule import lint_rule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.contract.effects import declared_effects, effects_by_name
from skillc.core.contract.model import READING_METHODS, Operation
from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import dumps, pointer
from skillc.core.schema.sets import conjuncts
from skillc.effects.database.compiler.query_state import settings_changed

_IDENTITY = re.compile(r"(role|session_authorization)$|request\.jwt\.")
_SOURCE = re.compile(r"user_id|claims\.\S+")


def _listed(spec: Spec) -> Iterator[tuple[Operation, str, str]]:
    """Each name in an `x-effects`, with its operation and its pointer."""
    for operation in spec.contract.operations.values():
        for index, name in enumerate(operation.effects or ()):
            yield operation, name, operation.pointer + pointer("x-effects", index)


@lint_rule(
    "effects-listed",
    "An operation without `x-effects` may use every effect of its skill, and is offered to models "
    "as a tool that does.",
    "list the queries and calls that its handler uses, or write x-effects: []",
    strictness=True,
)
def effects_listed(spec: Spec) -> Iterator[Finding]:
    if effects := declared_effects(spec.contract):
        for operation in spec.contract.operations.values():
            if operation.effects is None:
                message = f"{operation.name} has no x-effects, so it may use all of the skill's"
                usable = (effect for effect in effects if operation.writes or not effect.writes)
                listed = ", ".join(_as_yaml(effect.title) for effect in usable)
                hint = f"write x-effects: [{listed}], and keep only those that its handler uses"
                yield Finding(operation.pointer, message, hint)


def _as_yaml(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name) else dumps(name)


@lint_rule(
    "effect-unknown",
    "`x-effects` chooses from what `x-skill` declares.",
    "name a query, or a call as upstream.operationId",
)
def effect_unknown(spec: Spec) -> Iterator[Finding]:
    titles = [effect.title for effect in declared_effects(spec.contract)]
    for _, name, at in _listed(spec):
        if name not in effects_by_name(spec.contract):
            hint = suggestion(name, titles) if titles else ""
            yield Finding(at, f"x-skill declares no effect {name!r}", hint)


@lint_rule(
    "effect-writes",
    "Caches, retries and `skillc fuzz` treat a GET, a HEAD, a QUERY and an operation with "
    "`x-writes: false` as harmless.",
    "move the write to another operation, or set x-writes: true",
)
def effect_writes(spec: Spec) -> Iterator[Finding]:
    for operation, name, at in _listed(spec):
        effect = effects_by_name(spec.contract).get(name)
        if effect and effect.writes and not operation.writes:
            is_reading = operation.method in READING_METHODS
            why = f"is a {operation.method}" if is_reading else "has x-writes: false"
            yield Finding(at, f"{name} writes, but {operation.name} {why}")


@lint_rule(
    "from-source",
    "skillc fills a parameter only with what the caller cannot choose.",
    "write x-from: user_id, or x-from: claims.<name>",
)
def from_source(spec: Spec) -> Iterator[Finding]:
    for query in spec.contract.database.queries.values() if spec.contract.database else ():
        for name, source in query.sources.items():
            at = query.pointer + pointer("params", name, "x-from")
            if not (isinstance(source, str) and _SOURCE.fullmatch(source)):
                yield Finding(at, f"{name} cannot come from {source!r}")
            elif source.split(".")[1:2] == ["user_metadata"]:
                message = "Supabase lets users edit their own user_metadata"
                yield Finding(at, message, "keep the value in app_metadata")


@lint_rule(
    "from-ignored",
    "`x-from` fills a parameter of a query. Anywhere else, the value is not the caller's own.",
    "move it to an entry of a query's params",
    strictness=True,
)
def from_ignored(spec: Spec) -> Iterator[Finding]:
    queries = spec.contract.database.queries.values() if spec.contract.database else ()
    schemas = (schema for query in queries for schema in query.params.values())
    used = {part.pointer for schema in schemas for part in conjuncts(schema)}
    for _, at, node, _ in spec.sites():
        if "x-from" in node and at not in used:
            yield Finding(at + "/x-from", "x-from has no effect here")


@lint_rule(
    "row-security",
    "Policies are PostgreSQL's, and hold only while a query keeps its role and claims.",
    "leave the role and the claims to skillc",
)
def row_security(spec: Spec) -> Iterator[Finding]:
    database, at = spec.contract.database, "/x-skill/database"
    if database is None or database.role is None:
        return
    if database.dialect != "postgres":
        yield Finding(at + "/dialect", "row_security needs PostgreSQL", "set dialect: postgres")
    if database.role in ("none", "postgres", "service_role"):
        message = f"policies do not apply to the role {database.role}"
        yield Finding(at + "/row_security/role", message, "use a role such as authenticated")
    for query in database.queries.values():
        for setting in settings_changed(query.sql):
            if setting.name is None or _IDENTITY.match(setting.name):
                what = setting.name or "a setting whose name is not a literal"
                yield Finding(query.pointer + "/sql", f"query {query.name} changes {what}")


RULES = (effects_listed, effect_unknown, effect_writes, from_source, from_ignored, row_security)
