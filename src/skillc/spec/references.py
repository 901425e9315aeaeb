"""Finds what a reference names: by file, JSON Pointer, `$id` or `$anchor`. Nothing is fetched."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

from skillc.diagnostics import suggestion
from skillc.jsonvalue import Json, split_pointer
from skillc.spec.files import Files, Origin, Unresolved
from skillc.spec.source import Source

_DATA = frozenset({"enum", "const", "default", "example", "examples"})
_NAME_MAPS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions", "schemas"}
    | {"responses", "parameters", "headers", "requestBodies", "params", "columns", "settings"}
)
_MAX_COMPARED = 200


class References:
    def __init__(self, files: Files, main: Source, *, identifiers: bool) -> None:
        """`identifiers`: whether `$id` and `$anchor` have a meaning, as they do from 3.1 on."""
        self._files, self._identifiers = files, identifiers
        self._named: dict[str, Origin] = {}
        self._uris: dict[Source, str] = {}
        self._with_ids: set[Source] = set()
        self._resolved: dict[tuple[str, str, str], Origin] = {}
        self._index(main)

    def resolve(self, reference: str, origin: Origin, *steps: str) -> Origin:
        """Raises Unresolved. The steps lead from the object at `origin` to the reference."""
        try:
            key = self._base(origin), self._uris[origin.source], reference
            if key not in self._resolved:
                self._resolved[key] = self._resolve_either(*key)
        except ValueError:
            hint = "write a path, a #/pointer or both"
            raise Unresolved(f"{reference!r} is not a URI reference", hint) from None
        target, address = self._resolved[key], reference.partition("#")[0]
        if address and _path_of(urljoin(key[1], address)) == target.source.path:
            self._files.links[origin.below(*steps)] = address, target.source.path
        return target

    def is_dynamic(self, reference: str, target: Origin) -> bool:
        """Whether a `$dynamicRef` with this first target could end at another one."""
        name = reference.partition("#")[2]
        anchored = {
            origin
            for uri, origin in self._named.items()
            if uri.endswith(f"#{name}") and origin.value.get("$dynamicAnchor") == name
        }
        return target in anchored and len(anchored) > 1

    def _resolve_either(self, base: str, file: str, reference: str) -> Origin:
        """Many authors give a schema an `$id` and still write references as seen from its file."""
        try:
            return self._resolve(base, reference)
        except Unresolved as error:
            if base == file:
                raise
            try:
                return self._resolve(file, reference)
            except Unresolved:
                raise error from None

    def _resolve(self, base: str, reference: str) -> Origin:
        address, _, fragment = reference.partition("#")
        uri = urljoin(base, address) if address else base
        resource = self._named.get(uri) or self._file(uri, address)
        if not fragment or unquote(fragment).startswith("/"):
            return _descend(resource, split_pointer("#" + fragment), reference)
        anchor = f"{self._base(resource)}#{unquote(fragment)}"
        if anchor not in self._named:
            hint = f"a pointer starts with a slash, as in #/{fragment}"
            raise Unresolved(f"{reference!r} leads nowhere: there is no such $anchor", hint)
        return self._named[anchor]

    def _file(self, uri: str, address: str) -> Origin:
        parts = urlsplit(uri)
        if parts.scheme != "file" or parts.netloc:
            hint = "save a copy in the spec's folder, and refer to it by its relative path"
            raise Unresolved(f"{uri!r} is remote, and skillc fetches nothing", hint)
        source = self._files.read(_path_of(uri))
        if address.startswith(("/", "file:")):
            hint = "write it relative to this file, so that it holds on every machine"
            raise Unresolved(f"{address!r} is an absolute path", hint)
        self._index(source)
        return Origin(source)

    def _base(self, origin: Origin) -> str:
        base, node = self._uris[origin.source], origin.source.value
        if origin.source in self._with_ids:
            base = _rebased(base, node)
            for step in origin.steps:
                try:
                    node = node[int(step) if isinstance(node, list) else step]
                except (LookupError, TypeError, ValueError):
                    break  # A keyword that was renamed from an older draft.
                base = _rebased(base, node)
        return base

    def _index(self, source: Source) -> None:
        if source in self._uris:
            return
        self._uris[source] = source.path.as_uri()
        if not self._identifiers or not ("$id" in source.text or "nchor" in source.text):
            return
        self._with_ids.add(source)
        for origin, node in _objects(Origin(source), source.value):
            if isinstance(node.get("$id"), str):
                anchor = node["$id"].partition("#")[2]  # How drafts before 2019 wrote an anchor.
                self._named.setdefault(self._base(origin) + (anchor and f"#{anchor}"), origin)
            for keyword in ("$anchor", "$dynamicAnchor"):
                if isinstance(node.get(keyword), str):
                    self._named.setdefault(f"{self._base(origin)}#{node[keyword]}", origin)


def _path_of(uri: str) -> Path:
    return Path(os.path.normpath(url2pathname(urlsplit(uri).path)))


def _rebased(base: str, node: Json) -> str:
    identifier = node.get("$id") if isinstance(node, dict) else None
    if not isinstance(identifier, str):
        return base
    try:
        return urljoin(base, identifier.partition("#")[0])
    except ValueError:
        return base


def _objects(origin: Origin, node: Json) -> Iterator[tuple[Origin, dict[str, Any]]]:
    """Every object that may be a schema. What a file holds is known only once it is referred to."""
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _objects(origin.below(index), item)
    elif isinstance(node, dict):
        yield origin, node
        for key, value in node.items():
            if key in _NAME_MAPS and isinstance(value, dict):
                for name, inner in value.items():
                    yield from _objects(origin.below(key, name), inner)
            elif key not in _DATA and isinstance(value, dict | list):
                yield from _objects(origin.below(key), value)


def _descend(start: Origin, steps: list[str], reference: str) -> Origin:
    node = start.value
    for step in steps:
        known = start.source.positions[id(node)] if isinstance(node, dict | list) else {}
        if step not in known:
            alike = sorted(known, key=lambda name: name[:2].lower() != step[:2].lower())
            hint = suggestion(step, alike[:_MAX_COMPARED])
            if len(known) > 10 and not hint.endswith("?"):
                hint = f"define {step!r}, or correct the reference"
            raise Unresolved(f"{reference!r} leads nowhere: there is no {step!r}", hint)
        node = node[int(step) if isinstance(node, list) else step]
    return start.below(*steps)
