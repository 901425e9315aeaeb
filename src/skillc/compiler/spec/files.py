"""Reads the files of one spec, once each and within the limits, and resolves references.

A reference can name a file, a JSON Pointer, an `$id` or an `$anchor`. Files must be inside the
project, and nothing is fetched.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

from skillc.compiler.spec.events import SpecSyntaxError, decode, limit_error
from skillc.compiler.spec.source import SpecFile, has_member
from skillc.core.diagnostics import Diagnostic, Severity, suggestion
from skillc.core.jsonvalue import Json, lookup, split_pointer
from skillc.core.project import Project

MAX_ERRORS = 1000


class Unresolved(Exception):
    """A reference cannot be resolved. An empty message means that it was already reported."""

    def __init__(self, message: str = "", hint: str = "") -> None:
        self.message, self.hint = message, hint


@dataclass(frozen=True)
class Origin:
    """A value's place in one of the spec's files."""

    source: SpecFile
    steps: tuple[str, ...] = ()

    def below(self, *steps: str | int) -> "Origin":
        return Origin(self.source, (*self.steps, *map(str, steps)))

    @property
    def value(self) -> Json:
        return self.source.value_at(self.steps)

    def ancestors(self) -> Iterator[Json]:
        """Yields each value from the file's root down to this one."""
        node = self.source.value
        yield node
        for step in self.steps:
            try:
                node = lookup(node, [step])
            except (LookupError, TypeError, ValueError):
                return  # This keyword was renamed when an older draft was converted.
            yield node

    def diagnostic(
        self, rule: str, message: str, hint: str, severity: Severity = "error"
    ) -> Diagnostic:
        position, _ = self.source.find(self.steps)
        return self.source.diagnostic(rule, message, position, hint, severity)


class Origins(dict[str, Origin]):
    """Maps pointers in a bundled document to their origins. Children follow their parent."""

    def of(self, pointer: str) -> Origin:
        known = pointer
        while known not in self:
            known = known.rpartition("/")[0]
        return self[known].below(*split_pointer(pointer[len(known) :]))


class Files:
    def __init__(self, project: Project, root: Path | None = None) -> None:
        """Files must be inside `root`, which defaults to the project's folder."""
        self.project, self.limits = project, project.limits
        self._root = root or project.root
        self.links: dict[Origin, tuple[str, Path]] = {}
        """For each reference to a file: the name as it was written, and the file's path."""
        self.errors: list[Diagnostic] = []
        """The errors from reading, bundling and validating these files."""
        self.sources: dict[Path, SpecFile] = {}
        self._unreadable: set[Path] = set()
        self._bytes_left = self.limits.spec_bytes

    def report(self, origin: Origin, rule: str, message: str, hint: str) -> None:
        """Records an error. Raises Unresolved once there are too many to continue."""
        if len(self.errors) >= MAX_ERRORS:
            raise Unresolved(f"checking stopped after {MAX_ERRORS:,} errors", "fix these first")
        if message:
            self.errors.append(origin.diagnostic(rule, message, hint))

    def read(self, path: Path, *, parse: bool = True) -> SpecFile:
        """Returns the parsed file, or raises Unresolved."""
        path = Path(os.path.normpath(path))
        if path in self._unreadable:
            raise Unresolved
        if path not in self.sources:
            data = self._bytes(path)
            source = SpecFile(path, self.project.relative(path), "")
            try:
                if len(data) > self._bytes_left:
                    message = f"the spec's files hold more than {self.limits.spec_bytes:,} bytes"
                    raise limit_error(message, (1, 1), "spec_bytes")
                self._bytes_left -= len(data)
                source.value = source.text = decode(data)
                if parse:
                    source.value = None
                    self.errors += source.parse(self.limits)
            except SpecSyntaxError as error:
                self._unreadable.add(path)
                self.errors.append(
                    source.diagnostic(error.rule, error.message, error.position, error.hint)
                )
                raise Unresolved from None
            self.sources[path] = source
        return self.sources[path]

    def is_folder(self, path: Path) -> bool:
        """Raises Unresolved for one that a spec must not read."""
        return os.path.isdir(path) and self._real(path).is_dir()  # noqa: PTH112 - it never raises

    def _real(self, path: Path) -> Path:
        real, real_root = Path(os.path.realpath(path)), self._root.resolve()
        if not (path.is_relative_to(self._root) and real.is_relative_to(real_root)):
            place = "the project" if self._root == self.project.root else self._root
            hint = "copy the file into the spec's folder"
            raise Unresolved(f"the reference leads out of {place}", hint)
        # A spec is published, so it must not be able to include .env or .skillc/.
        if any(part.startswith(".") for part in real.parts[len(real_root.parts) :]):
            hint = "use a name that does not start with a dot"
            raise Unresolved(f"{self.project.relative(path)} is hidden", hint)
        return real

    def _bytes(self, path: Path) -> bytes:
        try:
            if not (real := self._real(path)).is_file():
                hint = "a path is relative to the file that it is written in"
                raise Unresolved(f"there is no file {self.project.relative(path)}", hint)
            with real.open("rb") as file:
                return file.read(min(self._bytes_left, real.stat().st_size) + 1)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise Unresolved(f"cannot read {path.name!r}: {reason}", "check the name") from None


def allowed_root(main: Path) -> Path:
    """The folder that a foreign document may refer into: its repository, or one folder up."""
    for folder in main.parents[:-1]:
        if (folder / ".git").exists():
            return folder
        if folder.name.startswith("."):  # A hidden folder below the root would be refused.
            return folder
    return main.parents[1] if len(main.parents) > 2 else main.parent


class Finding(NamedTuple):
    pointer: str
    """A JSON Pointer into the bundled or the published document."""
    message: str
    hint: str = ""
    """If this is empty, the lint rule's own hint is used."""


_DATA_KEYWORDS = frozenset({"enum", "const", "default", "example", "examples"})
_NAME_MAPS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions", "schemas"}
    | {"responses", "parameters", "headers", "requestBodies", "params", "columns", "settings"}
)
_MAX_COMPARED = 200


class References:
    def __init__(self, files: Files, main: SpecFile, *, identifiers: bool) -> None:
        """`identifiers` enables `$id` and `$anchor`, which OpenAPI has had since 3.1."""
        self._files, self._identifiers = files, identifiers
        self._named: dict[str, Origin] = {}
        self._uris: dict[SpecFile, str] = {}
        self._with_ids: set[SpecFile] = set()
        self._resolved: dict[tuple[str, str, str], Origin] = {}
        self._index(main)

    def resolve(self, reference: str, origin: Origin, *steps: str) -> Origin:
        """Returns the target, or raises Unresolved. `steps` lead from `origin` to the reference."""
        try:
            key = self._base(origin), self._uris[origin.source], reference
            if key not in self._resolved:
                self._resolved[key] = self._resolve_with_fallback(*key)
        except ValueError:
            hint = "write a path, a #/pointer or both"
            raise Unresolved(f"{reference!r} is not a URI reference", hint) from None
        target, address = self._resolved[key], reference.partition("#")[0]
        if address and _path_of(urljoin(key[1], address)) == target.source.path:
            self._files.links[origin.below(*steps)] = address, target.source.path
        return target

    def is_dynamic(self, reference: str, target: Origin) -> bool:
        """Whether a `$dynamicRef` that first resolves to `target` has other possible targets."""
        name = reference.partition("#")[2]
        anchored = {
            origin
            for uri, origin in self._named.items()
            if uri.endswith(f"#{name}") and origin.value.get("$dynamicAnchor") == name
        }
        return target in anchored and len(anchored) > 1

    def _resolve_with_fallback(self, base: str, file: str, reference: str) -> Origin:
        """Falls back to the file as the base, since many authors ignore their own `$id`."""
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
        base = self._uris[origin.source]
        return (
            reduce(_rebased, origin.ancestors(), base) if origin.source in self._with_ids else base
        )

    def _index(self, source: SpecFile) -> None:
        if source in self._uris:
            return
        self._uris[source] = source.path.as_uri()
        if not self._identifiers or not any(
            mark in source.text for mark in ("$id", "$self", "nchor")
        ):
            return
        self._with_ids.add(source)
        for origin, node in _objects(Origin(source), source.value):
            if (identifier := _identifier(node)) is not None:
                anchor = identifier.partition("#")[2]  # Drafts before 2019 put anchors here.
                self._named.setdefault(self._base(origin) + (anchor and f"#{anchor}"), origin)
            for keyword in ("$anchor", "$dynamicAnchor"):
                if isinstance(node.get(keyword), str):
                    self._named.setdefault(f"{self._base(origin)}#{node[keyword]}", origin)


def _path_of(uri: str) -> Path:
    return Path(os.path.normpath(url2pathname(urlsplit(uri).path)))


def _identifier(node: Json) -> str | None:
    """A schema's `$id`, or a document's `$self`."""
    if not isinstance(node, dict):
        return None
    identifier = node.get("$self" if "openapi" in node and "$id" not in node else "$id")
    return identifier if isinstance(identifier, str) else None


def _rebased(base: str, node: Json) -> str:
    if (identifier := _identifier(node)) is None:
        return base
    try:
        return urljoin(base, identifier.partition("#")[0])
    except ValueError:
        return base


def _objects(origin: Origin, node: Json) -> Iterator[tuple[Origin, dict[str, Any]]]:
    """Yields every object that may be a schema, since a file's kind is not known in advance."""
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _objects(origin.below(index), item)
    elif isinstance(node, dict):
        yield origin, node
        for key, value in node.items():
            if key in _NAME_MAPS and isinstance(value, dict):
                for name, inner in value.items():
                    yield from _objects(origin.below(key, name), inner)
            elif key not in _DATA_KEYWORDS and isinstance(value, dict | list):
                yield from _objects(origin.below(key), value)


def _descend(start: Origin, steps: list[str], reference: str) -> Origin:
    node = start.value
    for step in steps:
        if not has_member(node, step):
            indexes = range(len(node) if isinstance(node, list) else 0)
            known = list(node if isinstance(node, dict) else map(str, indexes))
            candidates = sorted(known, key=lambda name: name[:2].lower() != step[:2].lower())
            hint = suggestion(step, candidates[:_MAX_COMPARED])
            if len(known) > 10 and not hint.endswith("?"):
                hint = f"define {step!r}, or correct the reference"
            raise Unresolved(f"{reference!r} leads nowhere: there is no {step!r}", hint)
        node = node[int(step) if isinstance(node, list) else step]
    return start.below(*steps)
