"""The shapes of what an operation takes and answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from skillc.compiler.codegen.projection import Projection
from skillc.compiler.codegen.shapes import ListOf, Member, Shape, Simple, class_name, union
from skillc.core.contract.model import (
    ADDED_MARK,
    LOCATIONS,
    Api,
    Media,
    Operation,
    Parameter,
    ParameterLocation,
    Response,
)
from skillc.core.names import deduplicate, pascal_case
from skillc.core.schema.model import Schema
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.fields import FormField


@dataclass(frozen=True)
class Payload:
    """A body. It can be JSON of some shape, bytes, either of those, or absent."""

    json: Shape | None
    has_bytes: bool
    form: Shape | None = None
    """The shape of the decoded fields, if the body is a form."""


@dataclass(frozen=True)
class ResponseSignature:
    response: Response
    suffix: str
    body: Payload
    headers: Shape | None


@dataclass(frozen=True)
class OperationSignature:
    operation: Operation
    prefix: str
    """The prefix of its class names."""
    body: Payload
    parameters: dict[ParameterLocation, Shape]
    responses: list[ResponseSignature]


def project_operations(projection: Projection, api: Api) -> list[OperationSignature]:
    for schema in map(api.schemas.named, api.schemas.definitions):
        if not schema.keywords.get(ADDED_MARK):
            projection.named(schema)
    prefixes = deduplicate({name: class_name(name) for name in api.operations})
    return [
        _operation(projection, operation, prefixes[name])
        for name, operation in api.operations.items()
    ]


def shareable_components(api: Api, alike: set[str]) -> set[str]:
    """Narrows the names of components to those that refer only to others among them."""
    while mixed := {name for name in alike if api.schemas.named(name).references.keys() - alike}:
        alike = alike - mixed
    return alike


def _operation(projection: Projection, operation: Operation, prefix: str) -> OperationSignature:
    def group(location: str, name: str, parameters: Sequence[Parameter], note: str) -> Shape:
        members = []
        for parameter in parameters:
            projection.name_root(parameter.schema.pointer, name + pascal_case(parameter.name))
            members.append(
                projection.member(
                    parameter.name, [parameter.schema], parameter.required, parameter.description
                )
            )
        return projection.group(f"{operation.name} {location}", name, members, note)

    parameters = {
        location: group(
            location, prefix + location.title(), declared, f"The {location} of {operation.name}."
        )
        for location in LOCATIONS
        if (declared := operation.parameters_in(location))
    }
    body = _payload(projection, operation.body_content, prefix + "Body")
    body = replace(body, form=_form(projection, operation, prefix + "Form"))
    responses = []
    for response in operation.responses:
        suffix = "Default" if response.status == "default" else response.status
        headers = None
        if response.headers:
            note = f"The headers of the {response.status} response of {operation.name}."
            headers = group(response.status, f"{prefix}{suffix}Headers", response.headers, note)
        payload = _payload(projection, response.content, f"{prefix}{suffix}Body")
        responses.append(ResponseSignature(response, suffix, payload, headers))
    return OperationSignature(operation, prefix, body, parameters, responses)


def _payload(projection: Projection, content: Sequence[Media], name: str) -> Payload:
    shapes = []
    for media in content:
        if media.item_schema:
            shapes.append(_items(projection, media, media.item_schema, name.removesuffix("Body")))
        elif codec_for(media).is_structured:
            if not media.pointer.startswith(("/components/responses/", "/components/requestB")):
                projection.name_root(media.schema.pointer, name)
            shapes.append(projection.shape(media.schema))
    return Payload(union(shapes) if shapes else None, len(shapes) < len(content))


def _items(projection: Projection, media: Media, item: Schema, prefix: str) -> Shape:
    name = prefix + ("Event" if media.event_kinds else "Item")
    projection.name_root(item.pointer, name)
    if not media.event_data:
        return ListOf(projection.shape(item))
    for data in media.event_data:
        projection.name_root(data.schema.pointer, name + "Data")
    values = union([Simple.STRING, *(projection.shape(data.schema) for data in media.event_data)])
    note = "One event. Its data is JSON text, or the value to be written as JSON."
    return ListOf(projection.variant(item, name, note, {"data": values}))


def _form(projection: Projection, operation: Operation, name: str) -> Shape | None:
    shapes = []
    for media in operation.body_content:
        if (codec := codec_for(media)).has_fields:
            projection.name_root(media.schema.pointer, name)
            files = {key: _file_shape(field) for key, field in codec.file_fields.items()}
            if any(field.has_files for field in codec.all_fields):
                note = f"The form of {operation.name}."
                shapes.append(projection.variant(media.schema, name, note, files))
            else:
                shapes.append(projection.shape(media.schema))
    return union(shapes) if shapes else None


def _file_shape(field: FormField) -> Shape:
    one = union([Simple.FILE, Simple.STRING]) if field.text_schemas else Simple.FILE
    return union([*[one] * field.takes_file, *[ListOf(one)] * field.takes_files])


def project_members(
    projection: Projection,
    schemas: Mapping[str, Schema],
    name: str,
    always: bool = False,
) -> list[Member]:
    """A member is required unless it has a default. With `always`, every member is."""
    members = []
    for key, schema in schemas.items():
        projection.name_root(schema.pointer, name + pascal_case(key))
        member = projection.member(key, [schema], required=always)
        member.required = always or not member.has_default
        members.append(member)
    return members
