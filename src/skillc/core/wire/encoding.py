"""Writes parameter values as text, in every OpenAPI style."""

from collections.abc import Callable, Iterator
from urllib.parse import quote

from skillc.core.contract.model import Parameter, is_json
from skillc.core.jsonvalue import Json, dumps, json_type

DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
# RFC 3986's reserved characters, without those that would end a query's value or change it.
_RESERVED = ":/?@!$'()*,;="


def escape(text: str) -> str:
    return quote(text, safe="")


def header_value(parameter: Parameter, value: Json) -> str:
    return ",".join(_pieces(parameter, _whole(parameter, value), str))


def path_value(parameter: Parameter, value: Json) -> str:
    value = _whole(parameter, value)
    if parameter.style == "matrix":
        return "".join(f";{name}={text}" for name, text in _pairs(parameter, value))
    if parameter.style == "label" and parameter.explode:
        pieces = _pieces(parameter, value, lambda text: escape(text).replace(".", "%2E"))
        return "." + ".".join(pieces)
    return "." * (parameter.style == "label") + ",".join(_pieces(parameter, value, escape))


def form_pairs(parameter: Parameter, value: Json) -> list[str]:
    """The `name=value` pieces of a query string or a Cookie header."""
    return [f"{name}={text}" for name, text in _pairs(parameter, _whole(parameter, value))]


def _whole(parameter: Parameter, value: Json) -> Json:
    return dumps(value) if parameter.media_type and is_json(parameter.media_type) else value


def as_text(value: Json) -> str:
    if isinstance(value, str):
        return value
    return str(int(value)) if json_type(value) == "integer" else dumps(value)


def _pieces(parameter: Parameter, value: Json, escaped: Callable[[str], str]) -> list[str]:
    if not isinstance(value, dict):
        return [escaped(as_text(item)) for item in (value if isinstance(value, list) else [value])]
    members = [(escaped(key), escaped(as_text(item))) for key, item in value.items()]
    if parameter.explode:
        return [f"{key}={text}" for key, text in members]
    return [piece for member in members for piece in member]


def _pairs(parameter: Parameter, value: Json) -> Iterator[tuple[str, str]]:
    safe = _RESERVED if parameter.allows_reserved else ""
    if parameter.style == "deepObject":
        for name, member in _bracketed(parameter.name, value):
            yield escape(name), quote(as_text(member), safe)
    elif not parameter.explode:
        delimiter = DELIMITERS.get(parameter.style, ",")
        if isinstance(value, dict | list):
            safe = safe.replace(delimiter, "")
        pieces = _pieces(parameter, value, lambda text: quote(text, safe))
        yield escape(parameter.name), delimiter.join(pieces)
    else:
        members = value if isinstance(value, dict) else {parameter.name: value}
        for name, member in members.items():
            for item in member if isinstance(member, list) else [member]:
                yield escape(name), quote(as_text(item), safe)


def _bracketed(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", member)
    else:
        yield name, value
