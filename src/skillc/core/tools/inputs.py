"""Turns an operation's parameters and body into one object of tool arguments, and back."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from skillc.core.contract.model import Media, Operation, Parameter
from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import Json
from skillc.core.names import deduplicate
from skillc.core.schema.issues import ValidationIssue
from skillc.core.schema.model import (
    IN_PLACE,
    KEYWORDS,
    Keyword,
    Schema,
    Schemas,
    compile_schema,
    new_schema,
)
from skillc.core.schema.sets import closure
from skillc.core.schema.validator import Validator
from skillc.core.tools.descriptions import with_introduction
from skillc.core.tools.schemas import (
    ANNOTATIONS,
    ANYTHING,
    CONDITIONAL,
    OBJECT,
    OTHER_PROPERTIES,
    as_json,
    expand,
    inlined,
    is_impossible,
    own_type_names,
    published,
)
from skillc.core.wire.codecs import JSON, codec_for
from skillc.core.wire.media import concrete, preferred_media
from skillc.core.wire.messages import Arguments, StyleError
from skillc.core.wire.problems import Problem

BODY = "body"

_PREFERRING_JSON = "application/json, */*;q=0.5"
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic refuses any other.
_LOCATION_NAMES = {"path": "path", "query": "query", "headers": "header", "cookies": "cookie"}
# Keywords that mean the same when the object gains properties which they do not name.
_BY_NAME = (Schema.type, Schema.properties, Schema.required, Schema.dependent_required)
_FLAT_AT_TOP = (*_BY_NAME, *CONDITIONAL, Schema.dependent_schemas)
_FLAT_IN_BRANCH: tuple[Keyword[Any], ...] = (*_BY_NAME, *(KEYWORDS[name] for name in IN_PLACE))


@dataclass(frozen=True)
class Inputs:
    schema: dict[str, Json]
    parameters: Mapping[str, Parameter]
    """By argument name."""
    media: Media | None
    is_flat: bool
    """Whether the body's properties are arguments themselves. If not, the body is `body`."""
    body_required: bool

    @cached_property
    def node(self) -> Schema:
        return compile_schema(self.schema)

    @property
    def has_json_body(self) -> bool:
        return self.media is not None and codec_for(self.media) is JSON

    def arguments(self, values: Mapping[str, Json]) -> Arguments:
        """Sorts the values into parameters and body. Raises Problem for an unknown name."""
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
        """Rewrites the path of a request's issue so that it starts at the tool's argument."""
        if self.is_flat and issue.path[:1] == (BODY,):
            return replace(issue, path=issue.path[1:])
        for name, parameter in self.parameters.items():
            if issue.path[:2] == (parameter.location, parameter.name):
                return replace(issue, path=(name, *issue.path[2:]))
        return issue

    def _unknown(self, name: str) -> ValidationIssue:
        hint = suggestion(name[:100], self.node.properties)
        return ValidationIssue((name,), "additionalProperties", f"is not an argument; {hint}")

    def _body(self, media: Media, value: Json) -> tuple[Json, str]:
        if (codec := codec_for(media)).is_structured:
            return value, media.media_type
        issues = Validator(published(self.node.properties[BODY])).issues(value)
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
    roots = [media.schema if media else ANYTHING, *(one.schema for one in operation.parameters)]
    body, *parameter_schemas = inlined(roots, "request")
    required = bool(operation.body and operation.body.required)
    top = new_schema(additional_properties=False)
    taken: set[str] = set()
    is_flat = False
    if operation.body and media:
        codec = codec_for(media)
        shown = as_json(_without_read_only(expand(body)))
        body = Schemas(body.reachable()).compile(codec.argument_schema(media.media_type, shown))
        body = with_introduction(body, operation.body.description)
        if is_flat := codec.is_structured and _can_flatten(body, required):
            top = body.without(*ANNOTATIONS - {Schema.description})
            taken = _mentioned_names(body)
        else:
            top = top.replace(properties={BODY: body}, required=[BODY] if required else [])
            taken = {BODY}
    parameters = _name_parameters(operation.parameters, taken)
    properties = {
        name: with_introduction(schema, parameter.description)
        for (name, parameter), schema in zip(parameters.items(), parameter_schemas, strict=True)
    }
    needed = [name for name, parameter in parameters.items() if parameter.required]
    schema = (OBJECT.replace(properties={}) | top | OBJECT).replace(
        properties={**properties, **top.properties}, required=[*needed, *top.required]
    )
    return Inputs(published(schema), parameters, media, is_flat, required)


def _without_read_only(schema: Schema) -> Schema:
    """Hides the properties that a model may not send. The pipeline still rejects them."""
    if members := schema.properties.items():
        shown = {name: one for name, one in members if not (one.read_only and is_impossible(one))}
        schema = schema.replace(properties=shown)
    return schema | schema.only(Schema.items, Schema.properties).map_children(_without_read_only)


def _can_flatten(body: Schema, required: bool) -> bool:
    """Whether the body's schema means the same with parameters beside its properties."""
    others = body.without(*ANNOTATIONS, *_FLAT_AT_TOP)
    _, *branches = closure(body, IN_PLACE)
    return (
        "object" in own_type_names(body)
        and bool(body.properties)
        and (required or not body.required)
        and not others.without(*OTHER_PROPERTIES).keywords
        and all(child.is_boolean for _, child in others.children())
        and not any(branch.without(*ANNOTATIONS, *_FLAT_IN_BRANCH).keywords for branch in branches)
        and all(_ARGUMENT_NAME.fullmatch(name) for name in _mentioned_names(body))
    )


def _mentioned_names(body: Schema) -> set[str]:
    names: set[str] = set()
    for part in closure(body, IN_PLACE):
        names.update(part.properties, part.required, part.dependent_schemas)
        names.update(part.dependent_required, *part.dependent_required.values())
    return names


def _name_parameters(parameters: Sequence[Parameter], taken: set[str]) -> dict[str, Parameter]:
    """A parameter keeps its name. If that name is not unique, its location becomes a prefix."""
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
