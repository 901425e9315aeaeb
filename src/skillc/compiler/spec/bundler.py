"""Bundles a document and all that it refers to into one, where every `$ref` names a component."""

import hashlib
import re
import unicodedata
from collections import deque
from collections.abc import Collection, Container
from typing import Any

from skillc.compiler.spec import drafts
from skillc.compiler.spec.files import Files, Origin, Origins, References, Unresolved
from skillc.compiler.spec.source import MAX_DEPTH, SpecFile
from skillc.core.contract.grammar import (
    PRIVACY_MARKS,
    SECTIONS,
    SWAGGER_SECTIONS,
    children,
    in_order,
    kept_beside_reference,
    version_of,
)
from skillc.core.contract.reader import operations_in
from skillc.core.jsonvalue import Json, lookup, pointer

_UPSTREAM_KEYS = ("openapi", "info", "jsonSchemaDialect", "servers", "security", "paths")
_UPSTREAM_SWAGGER_KEYS = (
    "swagger",
    "info",
    "host",
    "basePath",
    "schemes",
    "consumes",
    "produces",
    "securityDefinitions",
    "security",
    "paths",
)


class Bundler:
    """If `only` is given, keeps only those operations and what they refer to."""

    def __init__(self, files: Files, main: SpecFile, only: Collection[str] | None = None) -> None:
        self.origins = Origins({"": Origin(main)})
        self.operation_ids: list[str] = []
        """The ids of all operations, including those that `only` removed."""
        self.version = version_of(main.value)
        self.is_30 = self.version <= "3.0"
        """Also true for Swagger 2.0, whose references and schemas follow the same rules."""
        self._files, self._main, self._only = files, main, only
        self._references = References(files, main, identifiers=not self.is_30)
        self._names: dict[tuple[str, Origin], str] = {}
        self._targets: dict[str, dict[str, Origin]] = {kind: {} for kind in SECTIONS}
        self._queued: set[tuple[str, str]] = set()
        self._queue: deque[tuple[str, str]] = deque()
        self._dynamic: list[tuple[str, Origin, Origin]] = []
        self._objects_left = files.limits.spec_nodes

    def bundle(self) -> dict[str, Any]:
        root = dict(self._main.value)
        is_swagger = self.version == "2.0"
        components = self._reserve_components(
            self._pop_swagger_sections(root) if is_swagger else root.pop("components", {})
        )
        if self._only is not None:
            kept = _UPSTREAM_SWAGGER_KEYS if is_swagger else _UPSTREAM_KEYS
            root = {key: value for key, value in root.items() if key in kept}
        document: dict[str, Any] = self._copy("document", root, Origin(self._main), "")
        copied: dict[tuple[str, str], Json] = {}
        while self._queue:
            kind, name = self._queue.popleft()
            target, at = self._targets[kind][name], pointer("components", SECTIONS[kind], name)
            self.origins[at] = target
            copied[kind, name] = self._copy(kind, target.value, target, at)
        for kind, section in SECTIONS.items():
            found = {n: copied[kind, n] for n in self._targets[kind] if (kind, n) in copied}
            if found and isinstance(components, dict) and section not in components:
                components[section] = found
        for reference, origin, target in self._dynamic:
            if self._references.is_dynamic(reference, target):
                message = "this $dynamicRef has several possible targets, which is not supported"
                hint = "write one schema for each use, with $ref"
                self._files.report(origin, "reference", message, hint)
        keep = components != {} or "components" in self._main.value
        return document | {"components": components} if keep else document

    def _pop_swagger_sections(self, root: dict[str, Any]) -> dict[str, Any]:
        if root.pop("components", None) is not None:
            message, hint = "Swagger 2.0 has no components", "use definitions, or OpenAPI 3"
            self._files.report(Origin(self._main, ("components",)), "openapi", message, hint)
        return {
            SECTIONS[kind]: root.pop(key)
            for kind, key in SWAGGER_SECTIONS.items()
            if isinstance(root.get(key), dict)
        }

    def _section(self, kind: str) -> Origin:
        is_swagger = self.version == "2.0"
        steps = (SWAGGER_SECTIONS[kind],) if is_swagger else ("components", SECTIONS[kind])
        return Origin(self._main, steps)

    def _reserve_components(self, components: Json) -> Json:
        """Reserves the main document's component names. Returns the section's other keys."""
        if not isinstance(components, dict):
            return components
        rest, own = dict(components), []
        if self.version == "3.2":
            rest.pop("mediaTypes", None)  # They are written out where they are used.
        for kind, section in SECTIONS.items():
            if isinstance(rest.get(section), dict):
                below = self._section(kind)
                for name in rest.pop(section):
                    own.append((kind, below.below(name)))
                    # 3.0 allows any name. Names that 3.1 forbids are replaced.
                    if _VALID_NAME.fullmatch(name) or not self.is_30 or kind == "security scheme":
                        self._names[own[-1]], self._targets[kind][name] = name, below.below(name)
        for kind, origin in own:
            if (kind, origin) in self._names:
                self._name_target(kind, origin)
        for kind, origin in own:
            if kind != "path item" and (self._only is None or kind == "security scheme"):
                self._reference_to(kind, origin)
        return rest if self._only is None else {}

    def _name_target(self, kind: str, origin: Origin) -> None:
        """With `Pet: {$ref: pet.yaml}`, gives that file's schema the name Pet."""
        node = origin.value
        if not isinstance(node, dict) or list(node) != ["$ref"] or self._only is not None:
            return
        try:
            target = self._references.resolve(str(node["$ref"]), origin, "$ref")
        except Unresolved:
            return  # This is reported when the component is copied.
        if target.source is not self._main and (kind, target) not in self._names:
            name = self._names[kind, target] = self._names[kind, origin]
            self._targets[kind][name] = target

    def _reference_to(self, kind: str, target: Origin) -> str:
        if (kind, target) not in self._names:
            name = self._names[kind, target] = _name_for(target, self._targets[kind])
            self._targets[kind][name] = target
        name = self._names[kind, target]
        if (kind, name) not in self._queued:
            self._queued.add((kind, name))
            self._queue.append((kind, name))
        return "#" + pointer("components", SECTIONS[kind], name)

    def _resolve(self, reference: Json, origin: Origin, *steps: str) -> Origin | None:
        try:
            if not isinstance(reference, str):
                raise Unresolved("a reference must be text", "quote one that starts with #")
            return self._references.resolve(reference, origin, *steps)
        except Unresolved as error:
            self._files.report(origin.below(*steps), "reference", error.message, error.hint)
            return None

    def _copy(self, kind: str, node: Json, origin: Origin, at: str) -> Json:
        if not isinstance(node, dict):
            return node
        self._check_limits(origin, at)
        if kind == "path item":
            return self._copy_path_item(origin, at)
        if kind == "media" and "$ref" in node and self.version == "3.2":
            *_, self.origins[at] = self._chain("media type", origin)
            node, origin = self.origins[at].value, self.origins[at]
            node = {key: value for key, value in node.items() if key != "$ref"}
        if kind == "schema" and not self.is_30:
            node = drafts.as_2020(node, origin)
        elif kind == "schema" and self.version == "2.0":
            node = drafts.with_prefix_items(node)
        if kind in SECTIONS and "$ref" in node and (self.is_30 or kind != "schema"):
            for mark in PRIVACY_MARKS:
                if mark in node and kind != "schema":
                    message, hint = f"{mark} has no effect here", "move it into what $ref refers to"
                    self._files.report(origin.below(mark), "extension", message, hint)
            is_upstream_schema = kind == "schema" and self._only is not None
            kept = (*kept_beside_reference(kind), *["nullable"] * is_upstream_schema)
            node = {key: node[key] for key in kept if key in node}
        copy = in_order(kind, node)
        if self._only is not None and kind in ("operation", "response"):
            copy.pop("callbacks" if kind == "operation" else "links", None)
        self._copy_children(kind, copy, origin, at)
        if kind in SECTIONS and "$ref" in copy:
            target = self._resolve(copy["$ref"], origin, "$ref")
            if target is None:
                # This avoids a second error for the same reference.
                return {} if kind == "schema" else {"$ref": "#"}
            copy["$ref"] = self._reference_to(kind, target)
        if kind == "schema":
            self._rewrite_dynamic_reference(copy, origin)
            self._rewrite_mapping(copy, origin)
        return copy

    def _copy_children(self, kind: str, copy: dict[str, Any], origin: Origin, at: str) -> None:
        own: set[str] = set()
        for steps, inner_kind, inner in list(children(kind, copy)):
            key, inner_at = str(steps[0]), at + pointer(*steps)
            holder = self.origins.get(at + pointer(key)) if kind == "path item" else None
            inner_origin = (holder or origin.below(key)).below(*steps[1:])
            inner = self._copy(inner_kind, inner, inner_origin, inner_at)
            if len(steps) == 1:
                copy[key] = inner
                continue
            if key not in own:
                own.add(key)
                copy[key] = copy[key].copy()
            copy[key][steps[1]] = inner

    def _chain(self, kind: str, origin: Origin) -> list[Origin]:
        """An object and those that its `$ref` leads to, one after the other."""
        chain = {origin: None}
        while "$ref" in origin.value:
            target = self._resolve(origin.value["$ref"], origin, "$ref")
            if target is None:
                break
            if target in chain or not isinstance(target.value, dict):
                message = f"this reference never reaches a {kind}"
                self._files.report(origin.below("$ref"), "reference", message, "correct it")
                break
            chain[origin := target] = None
        return list(chain)

    def _copy_path_item(self, origin: Origin, at: str) -> Json:
        """Inlines referenced path items, since publishing changes each operation separately."""
        merged: dict[str, Any] = {}
        for part in self._chain("path item", origin):
            for key, value in part.value.items():
                if key != "$ref" and key not in merged:
                    merged[key], self.origins[at + pointer(key)] = value, part.below(key)
        if self._only is not None and not self._filter_operations(
            merged, origin.steps[-1], self._only
        ):
            return {}
        copy = in_order("path item", merged)
        self._copy_children("path item", copy, origin, at)
        return copy

    def _filter_operations(self, item: dict[str, Any], path: str, only: Collection[str]) -> bool:
        """Removes the operations that are not in `only`. Returns whether any is left."""
        if isinstance(item.get("additionalOperations"), dict):
            item["additionalOperations"] = dict(item["additionalOperations"])
        for (*outer, method), operation in list(operations_in(item)):
            name = operation.get("operationId") if isinstance(operation, dict) else None
            self.operation_ids.append(name if isinstance(name, str) else f"{method.upper()} {path}")
            if self.operation_ids[-1] not in only:
                del lookup(item, outer)[method]
        return any(operations_in(item))

    def _rewrite_dynamic_reference(self, schema: dict[str, Any], origin: Origin) -> None:
        reference = schema.get("$dynamicRef")
        if self.is_30 or not isinstance(reference, str):
            return
        del schema["$dynamicRef"]
        if target := self._resolve(reference, origin, "$dynamicRef"):
            self._dynamic.append((reference, origin.below("$dynamicRef"), target))
            plain = {"$ref": self._reference_to("schema", target)}
            if "$ref" not in schema:
                schema |= plain
            elif isinstance(schema.get("allOf", []), list):
                schema["allOf"] = [*schema.get("allOf", []), plain]

    def _rewrite_mapping(self, schema: dict[str, Any], origin: Origin) -> None:
        if not isinstance(schema.get("discriminator"), dict):
            return

        def rewritten(name: Json, *steps: str) -> Json:
            if not isinstance(name, str):
                return name
            target: Origin | None = self._section("schema").below(name)
            if target and target.value is None:
                target = self._resolve(name, origin, "discriminator", *steps)
            return name if target is None else self._reference_to("schema", target)

        discriminator = schema["discriminator"] = dict(schema["discriminator"])
        if isinstance(mapping := discriminator.get("mapping"), dict):
            discriminator["mapping"] = {
                tag: rewritten(name, "mapping", tag) for tag, name in mapping.items()
            }
        if "defaultMapping" in discriminator and self.version == "3.2":
            default = discriminator["defaultMapping"]
            discriminator["defaultMapping"] = rewritten(default, "defaultMapping")

    def _check_limits(self, origin: Origin, at: str) -> None:
        """Enforces the limits again, since inlining can make a document larger than its files."""
        self._objects_left -= 1
        if self._objects_left >= 0 and at.count("/") <= MAX_DEPTH + 3:
            return
        message = "references make the spec too large or too deep when they are written out"
        hint = "refer to a callback instead of to a path item that holds itself"
        self._files.report(origin, "limit", message, hint)
        raise Unresolved


_VALID_NAME = re.compile(r"[a-zA-Z0-9._-]+")

_CONTAINER_KEYS = frozenset(
    {"$defs", "definitions", "schemas", "responses", "parameters", "requestBodies", "headers"}
    | {"examples", "links", "callbacks", "securitySchemes", "mediaTypes"}
)
_KEYS_NOT_IN_NAMES = frozenset(
    {"components", "paths", "properties", "content", "schema", "x-skill"}
)
_MAX_NAME_LENGTH = 80


def _name_for(target: Origin, taken: Container[str]) -> str:
    """Returns the target's own name if it is free, or else one derived from its location."""
    steps, stem = target.steps, target.source.path.stem
    start = max((i + 1 for i, step in enumerate(steps[:-1]) if step in _CONTAINER_KEYS), default=0)
    own = _join_ascii(
        [step for step in steps[start:] if step not in _KEYS_NOT_IN_NAMES] or steps[-1:] or [stem]
    )
    place = "/".join((target.source.path.parent.name * (not steps), stem, *steps))
    digest = hashlib.sha256(place.encode()).hexdigest()
    if not own:
        own = f"Schema_{digest[:6]}"
    elif own in taken:
        outer = _join_ascii(list(steps[: max(start - 1, 0)][-1:]))
        own = _join_ascii([outer if outer not in _KEYS_NOT_IN_NAMES and outer else stem, own])
    name, length = own, 4
    while name in taken:
        name, length = f"{own}_{digest[:length]}{'_' * max(length - len(digest), 0)}", length + 1
    return name


def _join_ascii(words: list[str] | tuple[str, ...]) -> str:
    folded = unicodedata.normalize("NFKD", "_".join(words).replace("ß", "ss"))
    unaccented = "".join(c for c in folded if not unicodedata.combining(c))
    return "_".join(_VALID_NAME.findall(unaccented))[-_MAX_NAME_LENGTH:]
