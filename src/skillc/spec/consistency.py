"""What OpenAPI asks of a document beyond its shape. Malformed parts are passed over."""

import re
from collections.abc import Container, Hashable, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from skillc.contract.model import METHODS
from skillc.jsonvalue import Json, pointer, split_pointer
from skillc.schema.model import IN_PLACE, JsonSchema, subschemas, unrolled
from skillc.spec.files import Finding, Origins
from skillc.spec.grammar import SECTIONS, Site

TEMPLATE = re.compile(r"\{([^{}]*)\}")
_MAX_CHAIN_LENGTH = 100
_MAX_SCHEMAS_PER_VALUE = 100_000


def consistency_errors(document: Json, sites: list[Site], origins: Origins) -> Iterator[Finding]:
    def repeats(named: Iterable[tuple[Hashable, str]], what: str, hint: str) -> Iterator[Finding]:
        first: dict[Hashable, str] = {}
        for name, at in named:
            if first.setdefault(name, at) != at:
                other = origins.of(first[name]).diagnostic("", "", "").location
                yield Finding(at, f"the same {what} is already at {other}", hint)

    items = [site for site in sites if site.parent_kind == "paths"]
    operations = [(item, site) for item in items for site in _operations(item)]
    ids = (_text_field(site.node, site.pointer, "operationId") for _, site in operations)
    yield from repeats(filter(None, ids), "operationId", "give each operation its own")
    tags = (_text_field(tag, at, "name") for at, tag in _entries(document, "", "tags"))
    yield from repeats(filter(None, tags), "tag", "merge the two")
    routes = (
        ((TEMPLATE.sub("{}", item.pointer), site.pointer.rpartition("/")[2]), site.pointer)
        for item, site in operations
    )
    yield from repeats(routes, "method and path", "names in {braces} do not tell paths apart")
    for owner in [*items, *(site for _, site in operations)]:
        named = ((each[:2], each[2]) for each in _parameters(document, owner) if each[0])
        yield from repeats(named, "parameter", "remove one of them")
    for item, operation in operations:
        yield from _path_parameter_errors(document, item, operation)
    for kind, at, node, _ in sites:
        if kind == "link" and node.keys().isdisjoint(("$ref", "operationId", "operationRef")):
            yield Finding(at, "this link names no operation", "add operationId")


def cycle_errors(document: Json) -> Iterator[Finding]:
    """References that lead in a circle, or on and on, without saying anything."""
    for kind, section in SECTIONS.items():
        named = _members(_members(document, "components"), section)
        graph = {name: list(_stands_for(node, kind, ("allOf",))) for name, node in named.items()}
        while True:
            try:
                TopologicalSorter(graph).prepare()
                break
            except CycleError as error:
                names = error.args[1][::-1]
                message = f"these references never reach a {kind}: {' -> '.join(names[:10])}"
                hint = "break the circle; a schema may hold itself under properties or items"
                yield Finding(pointer("components", section, names[0]), message, hint)
                graph |= {name: [] for name in names}
        graph = {name: list(_stands_for(node, kind, IN_PLACE)) for name, node in named.items()}
        sizes = unrolled(graph)
        for name, length in unrolled(graph, max).items():
            at = pointer("components", section, name)
            if length == _MAX_CHAIN_LENGTH + 1:
                message = f"more than {_MAX_CHAIN_LENGTH} references in a row start here"
                yield Finding(at, message, "shorten the chain")
            largest_part = max((sizes[each] for each in graph.get(name, ())), default=0)
            if largest_part <= _MAX_SCHEMAS_PER_VALUE < sizes[name]:
                message = f"this holds one value to more than {_MAX_SCHEMAS_PER_VALUE:,} schemas"
                yield Finding(at, message, "refer to each schema only once in a union or allOf")


def _stands_for(node: JsonSchema, kind: str, keywords: Container[str]) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield from split_pointer(node["$ref"])[-1:]
        for steps, inner in subschemas(node) if kind == "schema" else ():
            if str(steps[0]) in keywords:
                yield from _stands_for(inner, kind, keywords)


def _members(node: Json, key: str) -> dict[str, Any]:
    return node[key] if isinstance(node.get(key), dict) else {}


def _entries(node: Json, at: str, key: str) -> list[tuple[str, Json]]:
    listed = node[key] if isinstance(node.get(key), list) else []
    return [(at + pointer(key, index), each) for index, each in enumerate(listed)]


def _text_field(node: Json, at: str, key: str) -> tuple[str, str] | None:
    has_it = isinstance(node, dict) and isinstance(node.get(key), str)
    return (node[key], at + pointer(key)) if has_it else None


def _operations(item: Site) -> Iterator[Site]:
    for method, node in item.node.items():
        if method in METHODS and isinstance(node, dict):
            yield Site("operation", item.pointer + pointer(method), node)


def _parameters(document: Json, owner: Site) -> Iterator[tuple[str, str, str]]:
    """Place, name and pointer of each. The place is empty where the parameter is faulty."""
    shared = _members(_members(document, "components"), "parameters")
    for at, node in _entries(owner.node, owner.pointer, "parameters"):
        for _ in range(_MAX_CHAIN_LENGTH):
            if not isinstance(node, dict) or "$ref" not in node:
                break
            node = shared.get(str(node["$ref"]).rpartition("/")[2])
        place, name = _text_field(node, at, "in"), _text_field(node, at, "name")
        if place and name and place[0] in ("path", "query", "header", "cookie"):
            yield place[0], name[0].lower() if place[0] == "header" else name[0], at
        else:
            yield "", "", at


def _path_parameter_errors(document: Json, item: Site, operation: Site) -> Iterator[Finding]:
    path = split_pointer(item.pointer)[-1]
    wanted = TEMPLATE.findall(path)
    parameters = [*_parameters(document, item), *_parameters(document, operation)]
    declared = {name: at for place, name, at in parameters if place == "path"}
    if "" in wanted or not set("{}").isdisjoint(TEMPLATE.sub("", path)):
        hint = "write a parameter as {name}, and a literal brace as %7B or %7D"
        yield Finding(item.pointer, "the braces in this path do not enclose a name", hint)
        return
    for name in wanted if all(place for place, _, _ in parameters) else ():
        if name not in declared:
            hint = f"add a parameter with name: {name}, in: path and required: true"
            yield Finding(operation.pointer, f"the path's {{{name}}} is not declared", hint)
    for name, at in declared.items():
        if name not in wanted:
            hint = f"add {{{name}}} to the path, or move the parameter to the query"
            yield Finding(at, f"the path parameter {name!r} is not in {path}", hint)
