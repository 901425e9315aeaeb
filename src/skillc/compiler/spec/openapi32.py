"""Finds what OpenAPI 3.2 allows and skillc cannot honour, so that none of it is ignored."""

from collections.abc import Iterable, Iterator

import httptools

from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.validation import mapping_at
from skillc.core.contract.grammar import Site
from skillc.core.contract.model import framing_of
from skillc.core.jsonvalue import pointer, split_pointer

_POSITIONAL_PARTS = ("prefixEncoding", "itemEncoding")
_NOT_BODIES = ("parameter", "header")


def unsupported(sites: Iterable[Site], *, of_skill: bool) -> Iterator[Finding]:
    """`of_skill` is false for an upstream's document. Skips malformed parts."""
    for site in sites:
        for steps, what, hint in _unsupported(site, of_skill):
            yield Finding(site.pointer + pointer(*steps), f"{what} is not supported", hint)


def unframed_items(sites: Iterable[Site]) -> Iterator[Finding]:
    """Finds `itemSchema` outside a streamed body. FastAPI writes that key in 3.1 documents too."""
    for site in sites:
        if site.kind == "media" and "itemSchema" in site.node:
            media_type = split_pointer(site.pointer)[-1]
            if site.parent_kind in _NOT_BODIES or not framing_of(media_type):
                hint = "use it on a body of text/event-stream or application/jsonl"
                yield Finding(
                    site.pointer + "/itemSchema", "itemSchema is not supported here", hint
                )


def _unsupported(site: Site, of_skill: bool) -> Iterator[tuple[list[str | int], str, str]]:
    kind, _, node, _ = site
    if kind == "parameter" and node.get("in") == "querystring":
        hint = "write in: query, with an object as its schema or one parameter for each name"
        yield ["in"], "a parameter for the whole query string", hint
    if kind == "parameter" and node.get("style") == "cookie":
        yield ["style"], "the style cookie", "use form, which percent-encodes the value"
    if kind in ("media", "encoding"):
        for key in _POSITIONAL_PARTS:
            if key in node:
                yield [key], key, "use multipart/form-data, and name each part under encoding"
    if kind == "encoding" and "encoding" in node:
        yield ["encoding"], "an encoding inside a part", "send the part as JSON or as a file"
    if (
        kind == "schema"
        and "anyOf" in node
        and "defaultMapping" in mapping_at(node, "discriminator")
    ):
        hint = "use oneOf, where the one branch that fits decides the class"
        yield ["discriminator", "defaultMapping"], "defaultMapping beside anyOf", hint
    if kind == "path item":
        for method in mapping_at(node, "additionalOperations"):
            if hint := _method_hint(method, is_served=of_skill and site.parent_kind == "paths"):
                yield ["additionalOperations", method], f"the method {method}", hint
    if kind in ("document", "operation") and not of_skill:
        for index, name in _scheme_names(site):
            if "#" in name or "/" in name:
                hint = "use the name that the scheme has under components"
                yield ["security", index, name], "a URI in place of a scheme's name", hint


def _method_hint(method: str, is_served: bool) -> str:
    if method != method.upper():
        return "write it in upper case, as HTTP clients send it"
    if method == "CONNECT" or (is_served and not _is_parsed(method)):
        return "uvicorn does not pass it on: use POST, or a registered method such as LINK or COPY"
    return ""


def _is_parsed(method: str) -> bool:
    """Whether the HTTP parser of skillc's servers knows the method."""
    parser = httptools.HttpRequestParser(object())
    try:
        parser.feed_data(f"{method} / HTTP/1.1\r\n\r\n".encode())
    except httptools.HttpParserError:
        return False
    return method != "PRI"  # This method starts HTTP/2.


def _scheme_names(site: Site) -> Iterator[tuple[int, str]]:
    listed = site.node.get("security")
    for index, requirement in enumerate(listed if isinstance(listed, list) else ()):
        if isinstance(requirement, dict):
            yield from ((index, name) for name in requirement)
