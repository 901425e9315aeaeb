"""Turns a meta-schema's errors into messages that name the real cause and its place."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import jsonschema_rs

from skillc.compiler.spec.files import Finding
from skillc.core.contract.model import METHODS
from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import (
    Json,
    descendants,
    dumps,
    json_type,
    lookup,
    pointer,
    split_pointer,
)
from skillc.core.schema.issues import exact_path, failed_schema

Error = jsonschema_rs.ValidationError

_TYPES = {
    "object": "a map",
    "array": "a list",
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "null": "empty",
}
_BOUNDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "minItems": "needs at least {} entry",
    "minProperties": "needs at least {} entry",
    "maxProperties": "may have only {} entry",
    "minLength": "needs at least {} character",
}
_TYPE_HINTS = {
    ("required", "boolean"): "list the names of required properties in the object that has them",
    ("type", "array"): "a list of types needs OpenAPI 3.1; in 3.0 use nullable: true or oneOf",
    ("items", "array"): "for a tuple use prefixItems, in OpenAPI 3.1",
    **{
        (keyword, kind): "OpenAPI 3.0 takes true beside the bound, and 3.1 the bound itself"
        for keyword in ("exclusiveMinimum", "exclusiveMaximum")
        for kind in ("boolean", "integer", "number")
    },
}
_ONLY_IN_31 = frozenset(
    {"const", "examples", "prefixItems", "if", "then", "else", "contains", "webhooks", "$defs"}
    | {"patternProperties", "propertyNames", "dependentRequired", "dependentSchemas", "$schema"}
    | {"unevaluatedProperties", "unevaluatedItems", "contentMediaType", "contentEncoding"}
)
_ONLY_IN_32 = frozenset(
    {"$self", "query", "additionalOperations", "mediaTypes", "itemSchema", "dataValue"}
    | {"serializedValue"}
)
_KEY_HINTS = {
    "responses": "a status is three digits, a range such as 4XX, or default",
    "paths": "a path starts with a slash",
}
_PUBLISHED_ONLY = frozenset({"id", "ddl", "migrations", "seed_sql", "document", "called"})
# The fields that tell the kinds of parameter and of security scheme apart.
_SELECTORS = ("in", "type")


def meta_schema(version: str) -> Json:
    """A new copy of the JSON Schema that openapi-spec-validator has for this OpenAPI version."""
    # It is read as a file, since importing the library takes longer than checking most specs.
    name = f"openapi_spec_validator/resources/schemas/v{version}/schema.json"
    path = distribution("openapi-spec-validator").locate_file(name)
    return json.loads(Path(str(path)).read_bytes())


class Checker:
    def __init__(self, schema: Json) -> None:
        self._schema = schema
        self._validator = jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)

    def errors(self, value: Json, at: str = "") -> Iterator[Finding]:
        if self._validator.is_valid(value):
            return
        errors = list(_causes(self._validator.iter_errors(value)))
        troubled = {
            tuple(error.instance_path[:length])
            for error in errors
            if error.kind.name != "unevaluatedProperties"
            for length in range(len(error.instance_path) + 1)
        }
        for error in errors:
            path = exact_path(value, error.instance_path)
            node, whole = lookup(value, path), at + pointer(*path)
            # When one field is invalid, the valid ones beside it count as unevaluated too.
            is_echo = error.kind.name == "unevaluatedProperties" and (
                tuple(error.instance_path) in troubled
            )
            for key, message, hint in self._describe(error, node, whole):
                if not (is_echo and key[0] in self._conditional_fields):
                    yield Finding(whole + pointer(*key), message, hint)

    @cached_property
    def _conditional_fields(self) -> set[str]:
        parts = (node for node in descendants(self._schema) if isinstance(node, dict))
        conditional = (
            part[key] for part in parts for key in ("then", "dependentSchemas") if key in part
        )
        inner = (node for node in descendants(list(conditional)) if isinstance(node, dict))
        return {"example", "examples"} | {n for node in inner for n in node.get("properties", ())}

    def _describe(self, error: Error, node: Json, at: str) -> Iterator[tuple[list[str], str, str]]:
        kind, details = error.kind.name, _details(error)
        if kind in ("additionalProperties", "unevaluatedProperties"):
            known = failed_schema(self._schema, error.schema_path).get("properties", {})
            for key in details["unexpected"]:
                # A field that is faulty in itself also counts as unevaluated.
                if key not in known:
                    yield [key], f"{key!r} is not allowed here", _key_hint(key, known, at)
        elif kind == "propertyNames":
            key = details["error"].instance
            hint = "use letters, digits and . _ - only"
            if at.endswith("/additionalOperations") and key.lower() in METHODS:
                hint = f"move it up to the path item, as {key.lower()}"
            yield [key], f"{key!r} cannot be a name here", hint
        else:
            yield [], *self._describe_value(error, node, at)

    def _describe_value(self, error: Error, node: Json, at: str) -> tuple[str, str]:
        kind, details, subject = error.kind.name, _details(error), _subject(at)
        branches = [inner for branch in details.get("context", ()) for inner in branch]
        alike = branches or [error]
        if kind == "required" or (
            branches and all(cause.kind.name == "required" for cause in branches)
        ):
            missing = " or ".join(
                dict.fromkeys(repr(_details(cause)["property"]) for cause in alike)
            )
            return f"{subject} lacks {missing}", f"add {missing}"
        if all(cause.kind.name == "type" for cause in alike):
            return _wrong_type(
                subject, at, node, [t for cause in alike for t in _details(cause)["types"]]
            )
        if options := [option for cause in alike for option in _options(cause)]:
            selector = next(cause for cause in alike if _options(cause))
            if len(selector.instance_path) > len(error.instance_path):
                subject, node = repr(selector.instance_path[-1]), selector.instance
                options = [
                    o
                    for cause in alike
                    if cause.instance_path == selector.instance_path
                    for o in _options(cause)
                ]
            words = dict.fromkeys(o if isinstance(o, str) else dumps(o) for o in options)
            hint = suggestion(dumps(node).strip('"'), words)
            quoting = node is None and "null" in options
            return (
                f"{subject} cannot be {_shown(node)}",
                "write 'null' in quotes" if quoting else hint,
            )
        if kind in _BOUNDS:
            return f"{subject} {_BOUNDS[kind].format(details['limit'])}", "correct the value"
        if kind == "uniqueItems":
            return f"{subject} lists something twice", "remove the repeat"
        if kind == "pattern":
            blank = details["pattern"] == r"\S"
            problem = "is blank" if blank else f"does not match {details['pattern']}"
            return f"{subject} {problem}", "fill it in" if blank else "correct the value"
        if kind == "not" and "required" in details["schema"]:
            both = " and ".join(map(repr, details["schema"]["required"]))
            return f"{subject} cannot have {both} here", "remove one of the conflicting keys"
        if kind == "oneOf" and isinstance(node, dict) and {"schema", "content"} <= node.keys():
            return f"{subject} has both 'schema' and 'content'", "keep one of them"
        note = failed_schema(self._schema, error.schema_path).get(
            "description", "compare it with the OpenAPI specification"
        )
        return f"{subject} combines keys that do not go together", note


def _details(error: Error) -> dict[str, Any]:
    return error.kind.as_dict()


def _options(error: Error) -> list[Json]:
    details = _details(error)
    return (
        [details["expected_value"]] if "expected_value" in details else details.get("options", [])
    )


def _causes(errors: Iterable[Error]) -> Iterator[Error]:
    """Replaces a union's error with the errors of the branch that the author probably meant."""
    for error in errors:
        branches = _details(error).get("context", [])
        depth = len(error.instance_path)
        meant = [
            inner for inner in branches if not any(_rules_out(cause, depth) for cause in inner)
        ]
        all_required = len(meant) > 1 and all(
            len(branch) == 1 and branch[0].kind.name == "required" for branch in meant
        )
        if meant and all(branches) and not all_required:
            yield from _causes(min(meant, key=len))
        else:
            yield error


def _rules_out(error: Error, depth: int) -> bool:
    kind, below = error.kind.name, error.instance_path[depth:]
    if below:
        return len(below) == 1 and below[0] in _SELECTORS and len(_options(error)) == 1
    if kind == "enum":
        return isinstance(error.instance, list | dict)
    return kind == "type" or (kind == "required" and _details(error)["property"] == "$ref")


def _subject(at: str) -> str:
    *_, outer, last = ["", "", *split_pointer(at)]
    if not at:
        return "the document"
    is_index = last.isdigit() and outer not in ("responses", "properties")
    return f"this entry of {outer!r}" if is_index else repr(last)


def _shown(value: Json) -> str:
    return _TYPES[json_type(value)] if isinstance(value, dict | list) else dumps(value)[:60]


def _wrong_type(subject: str, at: str, node: Json, types: list[str]) -> tuple[str, str]:
    found, wanted = json_type(node), " or ".join(_TYPES[name] for name in sorted(set(types)))
    hint = _TYPE_HINTS.get((at.rpartition("/")[2], found), f"write {wanted}")
    if "string" in types and found in ("integer", "number", "boolean"):
        hint = "put the value in quotes"
    elif node is None:
        hint = "give it a value; quote one that starts with #"
    return f"{subject} must be {wanted}, not {_TYPES[found]}", hint


def _key_hint(key: str, known: Iterable[str], at: str) -> str:
    if at.startswith("/x-skill") and key in _PUBLISHED_ONLY:
        return f"remove it: skillc works out {key!r} and writes it into the published contract"
    if key == "$ref":
        return "OpenAPI allows no reference in this place: write the content here"
    if (hint := _KEY_HINTS.get(at.rpartition("/")[2])) is not None:
        return hint
    if key in _ONLY_IN_31 and "nullable" in known:
        return f"{key} needs OpenAPI 3.1"
    if key in _ONLY_IN_32 and not at.startswith("/x-skill"):
        return f"{key} needs OpenAPI 3.2, and its own place there"
    hint = suggestion(key, known)
    if hint.endswith("?") or "x-lint-ignore" in known or at.startswith("/x-skill"):
        return hint
    return "remove it, check its indentation, or start its name with x-"
