"""A skill as a declarative node: its description, and for each operation where the fields go."""

import html
import re
from collections.abc import Callable, Iterable
from urllib.parse import quote

from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import ABSENT, Json, dumps
from skillc.core.names import snake_case
from skillc.core.schema.model import Schema
from skillc.core.tools.descriptions import describe
from skillc.core.tools.inputs import distinct
from skillc.core.tools.schemas import expand
from skillc.core.tools.tool import Tool, all_tools
from skillc.core.wire.codecs import codec_for
from skillc.core.wire.fields import FormField
from skillc.core.wire.media import concrete
from skillc.core.wire.paths import PLACEHOLDER

CREDENTIAL = "skillcApi"

_DESCRIBED = (
    *(Schema.description, Schema.examples, Schema.format, Schema.pattern, Schema.multiple_of),
    *(Schema.min_length, Schema.max_length, Schema.min_items, Schema.max_items),
    *(Schema.minimum, Schema.maximum, Schema.exclusive_minimum, Schema.exclusive_maximum),
)
_EMPTY: dict[str, Json] = {"string": "", "number": None, "boolean": False, "options": ""}
_FULL_RESPONSE = {
    "displayName": "Return Refusals as Data",
    "name": "fullResponse",
    "type": "boolean",
    "default": False,
    "description": "Whether to output statusCode, headers and body for every answer, so that the "
    "workflow can branch on a refusal instead of stopping",
}
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
# The node's own parameters, and what every JavaScript object inherits or n8n refuses to read.
_RESERVED = {
    *("operation", "resource", "authentication", "additionalFields", "options", "requestOptions"),
    *("constructor", "prototype", "toString", "valueOf", "hasOwnProperty", "arguments", "caller"),
}


def class_name(skill_id: str) -> str:
    """The id in PascalCase. An underscore before a digit stays, so that names do not clash."""
    return "".join(w.capitalize() if w[0].isalpha() else f"_{w}" for w in skill_id.split("_"))


def operation_keys(contract: Contract) -> dict[str, Tool]:
    """The tools, by their name without the skill's prefix. That key is as stable as the name."""
    return {tool.name.partition("__")[2]: tool for tool in all_tools(contract)}


def declare_node(contract: Contract) -> tuple[Json, Json]:
    """The node's description, and the plans that lib/skillc.js sends requests by."""
    operations, fields, plans = [], [], {}
    for key, tool in operation_keys(contract).items():
        names = identifiers(tool.inputs.node.properties)
        own_fields, plans[key] = _fields_and_plan(key, tool, names)
        operations.append(_operation(key, tool, names))
        fields += own_fields
    name = class_name(contract.skill_id)
    info = contract.document.get("info", {})
    description = {
        "displayName": _label(contract.skill_id),
        "name": name[0].lower() + name[1:],
        "group": ["transform"],
        "version": 1,
        "subtitle": '={{ $parameter["operation"] }}',
        "description": as_html(info.get("description") or info.get("title", "")),
        "defaults": {"name": _label(contract.skill_id)},
        "inputs": ["main"],
        "outputs": ["main"],
        "credentials": [{"name": CREDENTIAL, "required": True}],
        "requestDefaults": {"baseURL": "={{ $credentials.url }}"},
        "properties": [
            {
                "displayName": "Operation",
                "name": "operation",
                "type": "options",
                "noDataExpression": True,
                "options": operations,
                "default": next(iter(plans), ""),
            },
            *fields,
            _collection("Options", "options", [_FULL_RESPONSE]),
        ],
    }
    return description, plans


def _operation(key: str, tool: Tool, names: dict[str, str]) -> Json:
    in_path = {
        parameter.name: names[argument]
        for argument, parameter in tool.inputs.parameters.items()
        if parameter.location == "path"
    }
    url = url_path(tool, lambda name: f"{{{in_path.get(name, '')}}}")
    return {
        "name": _label(tool.operation.name),
        "value": key,
        "action": as_label(tool.title),
        "description": as_html(tool.description),
        "routing": {"request": {"method": tool.operation.method, "url": url}},
    }


def _fields_and_plan(key: str, tool: Tool, names: dict[str, str]) -> tuple[list[Json], Json]:
    inputs = tool.inputs
    shown = {"displayOptions": {"show": {"operation": [key]}}}
    required, optional, routes = [], [], []
    for argument, schema in inputs.node.properties.items():
        field, takes_json = _field(argument, names[argument], expand(schema))
        route = {"field": names[argument], "json": takes_json, "name": argument}
        if argument in inputs.node.required:
            required.append(field | {"required": True} | shown)
        else:
            optional.append(field)
            route["optional"] = True
        if parameter := inputs.parameters.get(argument):
            style = "json" if parameter.media_type and "json" in parameter.media_type else None
            route |= {"place": parameter.location, "name": parameter.name}
            route |= {"style": style or parameter.style, "explode": parameter.explode}
        else:
            route["place"] = "member" if inputs.is_flat else "body"
        routes.append(route)
    plan: Json = {"routes": routes}
    if inputs.media:
        codec = codec_for(inputs.media)
        plan["body"] = {
            "mediaType": concrete(inputs.media.media_type),
            "spelling": codec.name,
            "required": inputs.body_required,
            "fields": [_form_field(name, field) for name, field in codec.fields.items()],
        }
    if optional:
        required.append(_collection("Additional Fields", "additionalFields", optional) | shown)
    return required, plan


def _form_field(name: str, field: FormField) -> Json:
    if field.has_files and not field.text_schemas:
        return {"name": name, "file": field.file_type}
    if field.has_style:
        return {"name": name, "style": field.parameter.style, "explode": field.parameter.explode}
    return {"name": name, "json": field.is_json}


def _field(argument: str, name: str, schema: Schema) -> tuple[Json, bool]:
    """The field, and whether its value is JSON text."""
    types = schema.types - {"null"}
    field: Json = {"displayName": _label(argument), "name": name, "type": "json"}
    choices = [choice for choice in schema.values or () if choice is not None]
    takes_json = False
    if choices and types <= {"string", "integer", "number"}:
        takes_json = not all(is_inert(choice) for choice in choices if isinstance(choice, str))
        field["type"] = "options"
        field["options"] = [
            {"name": as_label(str(choice)), "value": as_json_text(choice) if takes_json else choice}
            for choice in choices
        ]
    elif types and types <= {"integer", "number"}:
        field["type"] = "number"
        bounds = {"minValue": schema.minimum, "maxValue": schema.maximum}
        bounds["numberPrecision"] = None if "number" in types else 0
        field["typeOptions"] = {key: bound for key, bound in bounds.items() if bound is not None}
    elif types in ({"string"}, {"boolean"}):
        [field["type"]] = types
        if schema.format == "password":
            field["typeOptions"] = {"password": True}
    else:
        takes_json = True
    field["default"] = _default(schema, field["type"], types, takes_json)
    if description := describe(schema.only(*_DESCRIBED)):
        field["description"] = as_html(description)
    return field, takes_json


def _default(schema: Schema, kind: str, types: frozenset[str], takes_json: bool) -> Json:
    default = schema.const if schema.default is ABSENT else schema.default
    if default not in (None, ABSENT) and schema.format != "password":
        if takes_json:
            return as_json_text(default)
        if isinstance(default, int | float) or (isinstance(default, str) and is_inert(default)):
            return default
    return _EMPTY.get(kind, "[]" if types == {"array"} else "{}")


def _collection(label: str, name: str, fields: list[Json]) -> dict[str, Json]:
    return {
        "displayName": label,
        "name": name,
        "type": "collection",
        "placeholder": "Add Field",
        "default": {},
        "options": fields,
    }


def _label(name: str) -> str:
    return snake_case(name, "field").replace("_", " ").strip().title()


def is_inert(text: str) -> bool:
    return not text.startswith("=") and "{{" not in text


def as_html(text: str) -> str:
    return html.escape(text, quote=False).replace("=", "&#61;").replace("{", "&#123;")


def as_label(text: str) -> str:
    return " ".join(re.sub(r"[{}<>]", " ", text).split()).lstrip("= ") or "Unnamed"


def as_json_text(value: Json, indent: int | None = None) -> str:
    """JSON in which no string shows a brace."""
    return _JSON_STRING.sub(
        lambda found: found[0].replace("{", r"\u007b").replace("}", r"\u007d"),
        dumps(value, indent=indent),
    )


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """Maps each name to one that is safe inside an expression and as a parameter's path."""
    preferred = {name: re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_") for name in names}
    preferred = {
        k: preferred_name if preferred_name[:1].isalpha() else f"field_{preferred_name}"
        for k, preferred_name in preferred.items()
    }
    return distinct(preferred, _RESERVED)


def url_path(tool: Tool, placeholder: Callable[[str], str]) -> str:
    """The operation's path at the gateway. Its own text is percent-encoded, so it has no braces."""
    pieces = PLACEHOLDER.split(tool.operation.path)
    return f"/skills/{tool.contract.skill_id}" + "".join(
        placeholder(piece) if index % 2 else quote(piece, safe="/%:@,;+")
        for index, piece in enumerate(pieces)
    )
