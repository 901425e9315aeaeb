"""Text from a spec, as n8n may be given it.

n8n evaluates a string that starts with `=`, and what stands in `{{ }}` there. Its editor shows
descriptions as HTML.
"""

import html
import re
from collections.abc import Callable, Iterable
from urllib.parse import quote

from skillc.agents.inputs import distinct
from skillc.agents.tools import Tool
from skillc.jsonvalue import Json, dumps
from skillc.wire.paths import PLACEHOLDER

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
# The node's own parameters, and what every JavaScript object inherits or n8n refuses to read.
_RESERVED = {
    *("operation", "resource", "authentication", "additionalFields", "options", "requestOptions"),
    *("constructor", "prototype", "toString", "valueOf", "hasOwnProperty", "arguments", "caller"),
}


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
    """For each name, one that is safe inside an expression and as a parameter's path."""
    wishes = {name: re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_") for name in names}
    wishes = {k: wish if wish[:1].isalpha() else f"field_{wish}" for k, wish in wishes.items()}
    return distinct(wishes, _RESERVED)


def url_path(tool: Tool, placeholder: Callable[[str], str]) -> str:
    """The operation's path at the gateway. Its own text is percent-encoded, so it has no braces."""
    pieces = PLACEHOLDER.split(tool.operation.path)
    return f"/skills/{tool.contract.skill_id}" + "".join(
        placeholder(piece) if index % 2 else quote(piece, safe="/%:@,;+")
        for index, piece in enumerate(pieces)
    )
