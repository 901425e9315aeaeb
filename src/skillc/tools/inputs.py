"""An operation's parameters and body as one object of arguments, and the way back."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from skillc.contract.model import Media, Operation, Parameter
from skillc.diagnostics import suggestion
from skillc.jsonvalue import Json
from skillc.names import deduplicate
from skillc.schema.issues import ValidationIssue
from skillc.schema.model import IN_PLACE, compile_schema, subschemas
from skillc.schema.validator import Validator
from skillc.tools.schemas import (
    ANNOTATIONS,
    ToolSchema,
    expand,
    inlined,
    is_impossible,
    kinds_of,
    paragraphs,
    with_definitions,
)
from skillc.wire.codecs import JSON, codec_for
from skillc.wire.media import concrete, preferred_media
from skillc.wire.messages import Arguments, StyleError
from skillc.wire.problems import Problem

BODY = "body"

_PREFERRING_JSON = "application/json, */*;q=0.5"
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic refuses any other.
_LOCATION_NAMES = {"path": "path", "query": "query", "headers": "header", "cookies": "cookie"}
_ABOUT_NAMED_MEMBERS = ANNOTATIONS | {"type", "properties", "required", "dependentRequired"}
_AT_TOP = _ABOUT_NAMED_MEMBERS | {"if", "then", "else", "dependentSchemas"}
_CLOSING = ("additionalProperties", "unevaluatedProperties")


@dataclass(frozen=True)
class Inputs:
    schema: ToolSchema
    parameters: Mapping[str, Parameter]
    """By argument name."""
    media: Media | None
    is_flat: bool
    """Whether the body's properties are arguments themselves. If not, the body is `body`."""
    body_required: bool

    @property
    def has_json_body(self) -> bool:
        return self.media is not None and codec_for(self.media) is JSON

    def arguments(self, values: Mapping[str, Json]) -> Arguments:
        """Puts each value in its place. Refuses what has none; the pipeline validates the rest."""
        arguments = Arguments(accept=_PREFERRING_JSON)
        rest: dict[str, Json] = {}
        for name, value in values.items():
            if parameter := self.parameters.get(name):
                arguments.at(parameter.location)[parameter.name] = value
            else:
                rest[name] = value
        if self.media and self.is_flat:
            if rest or self.body_required:
                arguments.body, arguments.media_type = rest, self.media.media_type
            return arguments
        if self.media and BODY in rest:
            arguments.body, arguments.media_type = self._body(self.media, rest.pop(BODY))
        if rest:
            raise Problem("validation_failed", issues=[self._unknown(n) for n in list(rest)[:20]])
        return arguments

    def in_own_terms(self, issue: ValidationIssue) -> ValidationIssue:
        """An issue that the pipeline found, located among the arguments."""
        if self.is_flat and issue.path[:1] == (BODY,):
            return replace(issue, path=issue.path[1:])
        for name, parameter in self.parameters.items():
            if issue.path[:2] == (parameter.location, parameter.name):
                return replace(issue, path=(name, *issue.path[2:]))
        return issue

    def _unknown(self, name: str) -> ValidationIssue:
        hint = suggestion(name[:100], self.schema["properties"])
        return ValidationIssue((name,), "additionalProperties", f"is not an argument; {hint}")

    def _body(self, media: Media, value: Json) -> tuple[Json, str]:
        if (codec := codec_for(media)).is_structured:
            return value, media.media_type
        schema = self.schema["properties"][BODY]
        issues = Validator(with_definitions(schema, self.schema.get("$defs", {}))).issues(value)
        try:
            if not issues:
                return codec.from_argument(value, concrete(media.media_type))
        except StyleError as error:
            issues = [ValidationIssue((), "style", str(error))]
        except ValueError:
            issues = [ValidationIssue((), "contentEncoding", "must hold its bytes as valid base64")]
        raise Problem("validation_failed", issues=[issue.below(BODY) for issue in issues])


def inputs_of(operation: Operation) -> Inputs:
    media = preferred_media(operation.body.content) if operation.body else None
    roots = [
        media.schema if media else compile_schema(True),
        *(parameter.schema for parameter in operation.parameters),
    ]
    (body, *parameter_schemas), definitions = inlined(roots, "request")
    required = bool(operation.body and operation.body.required)
    top: ToolSchema = {"additionalProperties": False}
    taken: set[str] = set()
    is_flat = False
    if operation.body and media:
        codec = codec_for(media)
        body = codec.argument_schema(
            media.media_type, _without_read_only(expand(body, definitions))
        )
        body = _described(body, operation.body.description)
        if is_flat := codec.is_structured and _can_flatten(body, required):
            top = {k: v for k, v in body.items() if k == "description" or k not in ANNOTATIONS}
            taken = set(_mentioned_names(body))
        else:
            top |= {"properties": {BODY: body}, "required": [BODY] if required else []}
            taken = {BODY}
    parameters = _name_parameters(operation.parameters, taken)
    properties = {
        name: _described(schema, parameter.description)
        for (name, parameter), schema in zip(parameters.items(), parameter_schemas, strict=True)
    }
    needed = [name for name, parameter in parameters.items() if parameter.required]
    schema = {"type": "object", "properties": {}} | top
    schema |= {
        "type": "object",
        "properties": properties | top.get("properties", {}),
        "required": needed + top.get("required", []),
    }
    return Inputs(with_definitions(schema, definitions), parameters, media, is_flat, required)


def _described(schema: ToolSchema, description: str) -> ToolSchema:
    text = paragraphs(description, schema.get("description", ""))
    return schema | {"description": text} if text else schema


def _without_read_only(schema: ToolSchema) -> ToolSchema:
    """A model is not shown a property that it may not send. The pipeline still refuses it."""
    shown = dict(schema)
    if "items" in schema:
        shown["items"] = _without_read_only(schema["items"])
    if "properties" in schema:
        shown["properties"] = {
            name: _without_read_only(member)
            for name, member in schema["properties"].items()
            if not (member.get("readOnly") and is_impossible(member))
        }
    return shown


def _can_flatten(body: ToolSchema, required: bool) -> bool:
    """Whether the body's schema means the same with parameters beside its properties."""
    rules = {key for key in body if not (key in _CLOSING and isinstance(body[key], bool))}
    return (
        "object" in kinds_of(body)
        and bool(body.get("properties"))
        and (required or not body.get("required"))
        and rules <= _AT_TOP
        and all(part.keys() <= _ABOUT_NAMED_MEMBERS | IN_PLACE for part in _in_place(body))
        and all(_ARGUMENT_NAME.fullmatch(name) for name in _mentioned_names(body))
    )


def _in_place(schema: ToolSchema) -> Iterator[ToolSchema]:
    for path, inner in subschemas(schema):
        if path[0] in IN_PLACE and isinstance(inner, dict):
            yield inner
            yield from _in_place(inner)


def _mentioned_names(body: ToolSchema) -> Iterator[str]:
    for part in (body, *_in_place(body)):
        for key in ("properties", "required", "dependentRequired", "dependentSchemas"):
            yield from part.get(key, ())
        for names in part.get("dependentRequired", {}).values():
            yield from names


def _name_parameters(parameters: Sequence[Parameter], taken: set[str]) -> dict[str, Parameter]:
    """A parameter keeps its name unless that is shared; then its location comes first."""
    plain = [
        re.sub(r"[^\w.-]+", "_", parameter.name, flags=re.ASCII)[:48] or "_"
        for parameter in parameters
    ]
    counts = Counter([*plain, *taken])
    preferred = {
        f"{parameter.location}/{parameter.name}": (
            name if counts[name] == 1 else f"{_LOCATION_NAMES[parameter.location]}_{name}"
        )
        for parameter, name in zip(parameters, plain, strict=True)
    }
    return dict(zip(distinct(preferred, taken).values(), parameters, strict=True))


def distinct(preferred: Mapping[str, str], taken: set[str]) -> dict[str, str]:
    """As `deduplicate`, for names that need not avoid Python's keywords."""
    names = deduplicate(
        {key: f"_{preferred_name}" for key, preferred_name in preferred.items()},
        {f"_{n}" for n in taken},
    )
    return {key: name[1:] for key, name in names.items()}
