"""What the templates of a new skill print."""

import re
from typing import NamedTuple

from skillc.compiler.codegen.literals import literal
from skillc.compiler.codegen.models_view import attribute_names
from skillc.compiler.codegen.shapes import class_name
from skillc.compiler.scaffold.proxy import flow_yaml
from skillc.effects.database.compiler.scaffold.fields import Field
from skillc.effects.database.compiler.scaffold.queries import Queries, Query
from skillc.effects.database.compiler.scaffold.resource import Resource, ascii_name

_TAKEN_NAMES = ("AnyJson", "Failure", "Problem")


class Operation(NamedTuple):
    """Its query has the same name."""

    name: str
    prefix: str
    """Of its classes."""
    sql: str
    arguments: str


class Model(NamedTuple):
    name: str
    description: str
    required: str
    """YAML, like the properties' names and schemas. Empty if nothing is required."""
    properties: list[tuple[str, str]]


def template_values(resource: Resource, is_portable: bool) -> dict[str, object]:
    title, keys, owner = resource.table.name.name, resource.keys, resource.owner
    plural = ascii_name(title, "rows")
    singular = _singular(plural)
    noun, model = singular.replace("_", " "), class_name(singular)
    model += "Item" * (model in _TAKEN_NAMES)
    queries = Queries(resource, is_portable)
    operations = {
        "create": _operation(f"create_{singular}", queries.create()),
        "list": keys and _operation(f"list_{plural}", queries.page()),
        "get": _operation(f"get_{singular}", queries.get()),
        "update": resource.changed and _operation(f"update_{singular}", queries.update()),
        "delete": _operation(f"delete_{singular}", queries.delete()),
    }
    required = [one for one in resource.created if one.is_required]
    models = [
        _model(model, f"One {noun}.", resource.shown, resource.shown, is_request=False),
        _model(f"New{model}", f"A new {noun}.", resource.created, required, is_request=True),
    ]
    if resource.changed:
        note = "A field that is left out keeps its value."
        models.append(_model(f"{model}Changes", note, resource.changed, [], is_request=True))
    if keys:
        models.append(_model(f"{model}Key", "What a cursor holds.", keys, keys, is_request=False))
    in_row = attribute_names([one.name for one in resource.shown])
    in_key = attribute_names([one.name for one in keys])
    path = "/" + (title if re.fullmatch(r"\w[\w-]*", title, re.ASCII) else plural)
    return operations | {
        "operations": [one for one in operations.values() if one],
        "dialect": "portable" if is_portable else "postgres",
        "owner": owner and flow_yaml(f"{resource.table.name}.{owner.name}"),
        "binary": [
            flow_yaml(f"{resource.table.name}.{one.name}")
            for one in resource.shown
            if one.has_type("bytea")
        ],
        "has_json": any(one.has_type("json", "jsonb") for one in resource.shown),
        "path": path,
        "item_path": path + "".join(f"/{{{resource.parameter(one)}}}" for one in keys),
        "keys": [(flow_yaml(resource.parameter(one)), flow_yaml(one.taken)) for one in keys],
        "key_of_last": ", ".join(f"{own}=last.{in_row[name]}" for name, own in in_key.items()),
        "model": model,
        "models": models,
        "has_body": bool(resource.created),
        "noun": noun,
        "nouns": plural.replace("_", " "),
        "whose": "the caller's" if owner else "the",
        "not_found": literal(f"There is no such {noun}."),
    }


def _operation(name: str, query: Query) -> Operation:
    return Operation(name, class_name(name), query.sql, ", ".join(query.arguments))


def _model(
    name: str, description: str, fields: list[Field], required: list[Field], *, is_request: bool
) -> Model:
    properties = [
        (flow_yaml(one.name), flow_yaml(one.taken if is_request else one.given)) for one in fields
    ]
    names = flow_yaml([one.name for one in required]) if required else ""
    return Model(name, description, names, properties)


def _singular(plural: str) -> str:
    for ending, replacement in (
        ("(?<=..[^v])ies", "y"),
        ("(?<=ss|ch|sh|.x)es", ""),
        ("(?<=.[^sui_])s", ""),
    ):
        if (singular := re.sub(f"{ending}$", replacement, plural)) != plural:
            return singular
    return plural
