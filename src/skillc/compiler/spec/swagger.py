"""Converts a bundled Swagger 2.0 document to OpenAPI 3.0. Each moved value keeps its origin."""

import re
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

from skillc.compiler.spec.explain import Checker, meta_schema
from skillc.compiler.spec.files import Finding, Origins
from skillc.core.contract.grammar import PRIVACY_MARKS, in_order, walk
from skillc.core.contract.model import essence, is_json
from skillc.core.contract.reader import follow, operations_in
from skillc.core.jsonvalue import Json, lookup, pointer, split_pointer
from skillc.core.schema.model import REFERENCE_PREFIX

_JSON, _MULTIPART = "application/json", "multipart/form-data"
_FORMS = ("application/x-www-form-urlencoded", _MULTIPART)
_NOT_SCHEMA_KEYS = ("name", "in", "required", "description", "allowEmptyValue", "collectionFormat")
_STYLES = {"csv": "form", "ssv": "spaceDelimited", "pipes": "pipeDelimited"}
_FLOWS = {"application": "clientCredentials", "accessCode": "authorizationCode"}


def structure_errors(document: Json) -> Iterator[Finding]:
    """`document` is bundled: its definitions, parameters and responses are under `components`."""
    return _checker().errors(document)


@cache
def _checker() -> Checker:
    schema = meta_schema("2.0")
    parts = schema["definitions"]
    sections = {
        "parameters": parts["parametersList"]["items"],
        "responses": parts["responseValue"],
        "schemas": {"type": "object"},
    }
    schema["properties"]["components"] = {
        "properties": {name: {"additionalProperties": entry} for name, entry in sections.items()}
    }
    # Schemas are checked once they are converted, and repeated parameters with both their places.
    parts["schema"] = parts["primitivesItems"] = {"type": "object"}
    parts["response"]["properties"]["schema"] = {"type": "object"}
    del parts["parametersList"]["uniqueItems"], parts["jsonReference"]["additionalProperties"]
    parts["enum"] = {"type": "array"}  # PostgREST writes an empty one.
    statuses = parts["responses"]["patternProperties"]
    statuses["^([1-5][0-9]{2}|default)$"] = statuses.pop("^([0-9]{3})$|^(default)$")
    return Checker(schema)


class _Placed(NamedTuple):
    node: dict[str, Any]
    at: str
    """Its pointer before the conversion."""


class SwaggerConverter:
    """Changes the document and its origins in place. It must have no structure errors."""

    def __init__(self, document: dict[str, Any], origins: Origins) -> None:
        self._document, self._origins, self._before = document, origins, Origins(origins)
        self._components = document.setdefault("components", {})
        self._shared_schemas: dict[str, Json] = {}
        self._errors: list[Finding] = []

    def convert(self) -> list[Finding]:
        """Returns what cannot be converted, with pointers from before the conversion."""
        document, components = self._document, self._components
        for path, item in document["paths"].items():
            if path.startswith("/"):
                self._convert_path_item(item, pointer("paths", path))
        # Shared responses and bodies are now written out, since their media types vary by use.
        components.pop("responses", None)
        shared = {
            name: self._parameter(_Placed(node, at), at)
            for name, node in components.get("parameters", {}).items()
            if not self._is_body(_Placed(node, at := pointer("components", "parameters", name)))
        }
        components["parameters"] = shared
        components["securitySchemes"] = {
            name: _security_scheme(scheme)
            for name, scheme in document.pop("securityDefinitions", {}).items()
        }
        self._moved("/components/securitySchemes", "/securityDefinitions")
        document["components"] = {name: part for name, part in components.items() if part}
        document["servers"] = _servers(document)
        for key in ("swagger", "host", "basePath", "schemes", "consumes", "produces"):
            document.pop(key, None)
        for site in walk(document):
            if site.kind == "schema":
                _convert_schema(site.node)
        return self._errors

    def _moved(self, new: str, old: str) -> None:
        self._origins[new] = self._before.of(old)

    def _resolved(self, placed: _Placed) -> _Placed:
        return _Placed(*follow(self._document, *placed))

    def _is_body(self, parameter: _Placed) -> bool:
        return self._resolved(parameter).node["in"] in ("body", "formData")

    def _convert_path_item(self, item: dict[str, Any], at: str) -> None:
        inherited = self._convert_parameters(item, at)
        for (method,), operation in operations_in(item):
            here = at + pointer(method)
            consumes, produces = (
                list(operation.pop(key, self._document.get(key, ())))
                for key in ("consumes", "produces")
            )
            operation.pop("schemes", None)
            if parts := inherited | self._convert_parameters(operation, here):
                body = self._body(list(parts.values()), consumes, here + "/requestBody")
                operation["requestBody"] = body
            responses = operation["responses"]
            for status in [status for status in responses if not status.startswith("x-")]:
                listed = _Placed(responses[status], here + pointer("responses", status))
                responses[status] = self._response(self._resolved(listed), produces, listed.at)
            item[method] = in_order("operation", operation)

    def _convert_parameters(self, owner: dict[str, Any], at: str) -> dict[str | None, _Placed]:
        """Removes and returns the fields of a form by their names, and the body under None."""
        kept: list[Json] = []
        parts: dict[str | None, _Placed] = {}
        for index, node in enumerate(owner.pop("parameters", ())):
            listed = _Placed(node, at + pointer("parameters", index))
            if not self._is_body(listed):
                kept.append(self._parameter(listed, at + pointer("parameters", len(kept))))
                continue
            part = self._resolved(listed)
            name = part.node["name"] if part.node["in"] == "formData" else None
            if name in parts:
                message = f"there already is a {'body' if name is None else f'field {name!r}'}"
                self._errors.append(Finding(listed.at, message, "remove one of them"))
            parts[name] = part
        if kept:
            owner["parameters"] = kept
        return parts

    def _parameter(self, parameter: _Placed, at: str) -> Json:
        """Also converts a response header."""
        node = parameter.node
        self._moved(at, parameter.at)
        if "$ref" in node:
            return node
        self._moved(at + "/schema", parameter.at)
        own = {key: value for key, value in node.items() if _is_parameter_key(key)}
        own.pop("collectionFormat", None)
        schema = {key: deepcopy(value) for key, value in node.items() if not _is_parameter_key(key)}
        return in_order("parameter", own | self._style(parameter) | {"schema": schema})

    def _style(self, parameter: _Placed) -> dict[str, Json]:
        node, at = parameter
        name, place = node.get("collectionFormat", "csv"), node.get("in", "header")
        if node.get("type") != "array" or name == "multi":
            return {}
        if node.get("items", {}).get("type") == "array":
            message, hint = "an array of arrays is not supported here", "send it in a JSON body"
            self._errors.append(Finding(at + "/items", message, hint))
        elif place in ("query", "formData") and name in _STYLES:
            return {"style": _STYLES[name], "explode": False}
        elif name != "csv":
            message = f"the collectionFormat {name} is not supported in: {place}"
            self._errors.append(Finding(at + "/collectionFormat", message, "use csv"))
        return {}

    def _body(self, parts: list[_Placed], consumes: list[str], at: str) -> Json:
        self._moved(at, parts[0].at)
        body = next((part for part in parts if part.node["in"] == "body"), None)
        if body is None:
            return self._form(parts, consumes, at)
        if len(parts) > 1:
            message = "an operation cannot have both a body and formData"
            self._errors.append(Finding(body.at, message, "keep one of them"))
        own = {
            k: v for k, v in body.node.items() if k not in ("name", "in", "schema", *PRIVACY_MARKS)
        }
        content = self._content(body, consumes, at)
        for mark in filter(body.node.__contains__, PRIVACY_MARKS):
            for name, media in content.items():
                media["schema"][mark] = body.node[mark]
                self._moved(at + pointer("content", name, "schema", mark), f"{body.at}/{mark}")
        return in_order("body", own | {"content": content})

    def _form(self, fields: list[_Placed], consumes: list[str], at: str) -> Json:
        names = [name for name in consumes if essence(name) in _FORMS] or [_FORMS[0]]
        if any(field.node.get("type") == "file" for field in fields):
            names = [_MULTIPART]
        properties, encoding = {}, {}
        for field in fields:
            name = field.node["name"]
            properties[name] = {
                key: value
                for key, value in field.node.items()
                if key == "description" or key not in _NOT_SCHEMA_KEYS
            }
            if style := self._style(field):
                encoding[name] = style
            for media_type in names:
                steps = ("content", media_type, "schema", "properties", name)
                self._moved(at + pointer(*steps), field.at)
        # Swagger cannot close a form, so strict lint must not ask for it.
        schema = {"type": "object", "additionalProperties": True, "properties": properties}
        if required := [field.node["name"] for field in fields if field.node.get("required")]:
            schema["required"] = required
        media = {"schema": schema} | ({"encoding": encoding} if encoding else {})
        return {"required": bool(required), "content": {name: deepcopy(media) for name in names}}

    def _response(self, response: _Placed, produces: list[str], at: str) -> Json:
        node = response.node
        self._moved(at, response.at)
        own = {k: v for k, v in node.items() if k not in ("schema", "examples", "headers")}
        for name, header in node.get("headers", {}).items():
            steps = pointer("headers", name)
            converted = self._parameter(_Placed(header, response.at + steps), at + steps)
            own.setdefault("headers", {})[name] = converted
        if "schema" in node:
            own["content"] = self._content(response, produces, at)
            for name, example in node.get("examples", {}).items():
                if name in own["content"]:
                    own["content"][name]["example"] = example
                    written = response.at + pointer("examples", name)
                    self._moved(at + pointer("content", name, "example"), written)
        return in_order("response", own)

    def _content(self, owner: _Placed, media_types: list[str], at: str) -> dict[str, Json]:
        schema = owner.node["schema"]
        if schema.get("type") == "file":
            files = [name for name in media_types if not is_json(name)]
            media_types = files or ["application/octet-stream"]
        elif owner.at.startswith("/components/") or len(media_types) > 1:
            has_class = any("properties" in site.node for site in walk(schema, "schema"))
            schema = self._shared_schema(owner) if has_class else schema
        content = {}
        for name in media_types or [_JSON]:
            content[name] = {"schema": deepcopy(schema)}
            self._moved(at + pointer("content", name), owner.at)
        return content

    def _shared_schema(self, owner: _Placed) -> Json:
        """Makes a component of a schema that has several uses, so that they share its class."""
        if owner.at not in self._shared_schemas:
            schemas = self._components.setdefault("schemas", {})
            *above, section, name = split_pointer(owner.at)
            suffix = "Body" if section == "parameters" else "Response"
            if above != ["components"]:
                words = lookup(self._document, above).get("operationId") or " ".join(above[:0:-1])
                status = "" if section == "parameters" else name
                name = "_".join(re.findall(r"[a-zA-Z0-9]+", f"{words} {status} {suffix}"))
            while name in schemas:
                name += suffix
            schemas[name] = owner.node["schema"]
            self._moved(pointer("components", "schemas", name), owner.at + "/schema")
            self._shared_schemas[owner.at] = {"$ref": REFERENCE_PREFIX + name}
        return self._shared_schemas[owner.at]


def _is_parameter_key(key: str) -> bool:
    return key in _NOT_SCHEMA_KEYS or (key.startswith("x-") and key != "x-nullable")


def _convert_schema(schema: dict[str, Any]) -> None:
    if schema.get("type") == "file":
        schema |= {"type": "string", "format": "binary"}
    if "x-nullable" in schema:
        schema["nullable"] = schema.pop("x-nullable")
    if isinstance(schema.get("discriminator"), str):
        schema["discriminator"] = {"propertyName": schema["discriminator"]}
    if schema.get("enum") == []:
        del schema["enum"]
    schema.pop("collectionFormat", None)


def _security_scheme(scheme: dict[str, Any]) -> Json:
    if scheme["type"] == "basic":
        return scheme | {"type": "http", "scheme": "basic"}
    if scheme["type"] != "oauth2":
        return scheme
    own = {k: v for k, v in scheme.items() if k in ("type", "description") or k.startswith("x-")}
    flow: Json = {"scopes": {}} | {k: v for k, v in scheme.items() if k not in own and k != "flow"}
    return own | {"flows": {_FLOWS.get(scheme["flow"], scheme["flow"]): flow}}


def _servers(document: dict[str, Any]) -> list[Json]:
    base = document.get("basePath", "/")
    if "host" not in document:
        return [{"url": base}]
    schemes = document.get("schemes") or ["https"]
    return [{"url": f"{scheme}://{document['host']}{base}"} for scheme in schemes]
