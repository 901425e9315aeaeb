"""Turns a spec into its published contract by adding skillc's security and error responses."""

import hashlib
from collections.abc import Callable, Container, Iterable
from copy import deepcopy
from typing import Any

from skillc.compiler.spec.files import Origins
from skillc.core.contract.grammar import in_order, walk
from skillc.core.contract.kinds import kinds_in
from skillc.core.contract.model import (
    ADDED_MARK,
    AUTHORED_MARK,
    BEARER_SCHEME,
    IDEMPOTENCY_HEADER,
    IDEMPOTENCY_HOURS,
    Operation,
    essence,
)
from skillc.core.contract.reader import follow, read_api
from skillc.core.jsonvalue import Json, dumps, lookup, pointer, split_pointer
from skillc.core.schema.model import REFERENCE_PREFIX
from skillc.core.wire import problems

_BEARER = {"type": "http", "scheme": "bearer", "description": "A key or a token for the gateway."}
_COVERING = (problems.MEDIA_TYPE, "application/*", "*/*")
_PROBLEM_HEADERS = {
    **dict.fromkeys((401, 403), "WWW-Authenticate"),
    **dict.fromkeys((409, 429, 503), "Retry-After"),
}
_IDEMPOTENCY_PARAMETER = {
    "name": IDEMPOTENCY_HEADER,
    "in": "header",
    "description": "A new random value, such as a UUID, for each intended action. Repeating a "
    f"request with the same value within {IDEMPOTENCY_HOURS} hours returns the first answer and "
    "does nothing again.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
    ADDED_MARK: True,
}


def publish(value: dict[str, Any], origins: Origins, skill_id: str) -> dict[str, Any]:
    operations = read_api(value).operations.values()
    for site in walk(value):
        if site.kind in ("path item", "operation"):
            site.node.pop("servers", None)
            site.node.pop("security", None)
    if names := _query_credentials(value):
        value["x-skill"]["query_credentials"] = names
    value.setdefault("components", {})["securitySchemes"] = {BEARER_SCHEME: dict(_BEARER)}
    value["servers"] = [{"url": f"/skills/{skill_id}"}]
    value["security"] = [{BEARER_SCHEME: [skill_id]}]
    errors = _ErrorResponses(value, origins)
    makes_calls = any(kind.is_external for kind in kinds_in(value).values())
    for operation in operations:
        node = lookup(value, split_pointer(operation.pointer))
        node["security"] = _security(operation, skill_id)
        if is_idempotent := node.get("x-idempotent") is True:
            listed = node.get("parameters", [])
            # Several paths can share one path item.
            if not operation.idempotency_key and _IDEMPOTENCY_PARAMETER not in listed:
                node["parameters"] = [*listed, deepcopy(_IDEMPOTENCY_PARAMETER)]
        if not operation.responses:  # 3.1 allows this, and then any response is valid.
            anything = {"description": "Any JSON value.", "content": {"application/json": {}}}
            node.setdefault("responses", {})["default"] = anything
        for status in _statuses(operation, is_idempotent, makes_calls):
            errors.add(node.setdefault("responses", {}), operation.pointer + "/responses", status)
    return in_order("document", value)


def _query_credentials(document: Json) -> list[str]:
    """A strict skill must not refuse these as undeclared: an app's `identify` may read them."""
    listed = document.get("components", {}).get("securitySchemes", {}).values()
    schemes = (follow(document, scheme, "")[0] for scheme in listed)
    return sorted({scheme["name"] for scheme in schemes if scheme.get("in") == "query"})


def _security(operation: Operation, skill_id: str) -> list[Json]:
    alternatives = dict.fromkeys(
        tuple(
            sorted({f"{skill_id}:{scope}" for scopes in requirement.values() for scope in scopes})
        )
        for requirement in operation.security or ({},)
    )
    return [{BEARER_SCHEME: [skill_id, *scopes]} for scopes in alternatives]


def _statuses(operation: Operation, is_idempotent: bool, makes_calls: bool) -> list[int]:
    # A key's own rate limit can refuse a call to any operation.
    statuses = {400, 401, 403, 404, 422, 429, 500, 501, 503, 504}
    if is_idempotent:
        statuses.add(409)
    if operation.body:
        statuses |= {413, 415}
    if makes_calls:
        statuses.add(502)
    return sorted(statuses)


def _unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


class _ErrorResponses:
    """Merges skillc's errors into responses. Equal results share one component."""

    def __init__(self, document: dict[str, Any], origins: Origins) -> None:
        self._document, self._origins = document, origins
        components = self._document["components"]
        schemas = components.setdefault("schemas", {})
        name = _unused_name("SkillcProblem", schemas)
        schemas[name] = deepcopy(problems.SCHEMA) | {ADDED_MARK: True}
        self._problem = REFERENCE_PREFIX + name
        self._responses = components.setdefault("responses", {})
        self._shared: dict[tuple[str, str], str] = {}

    def add(self, responses: dict[str, Any], at: str, status: int) -> None:
        key = str(status)
        covering = next((k for k in (key, f"{key[0]}XX", "default") if k in responses), None)
        if covering is None:
            responses[key] = self._share(
                f"Skillc{status}", "", lambda: self._problem_response(status)
            )
            return
        listed, listed_at = responses[covering], at + pointer(covering)
        if covering == key and "$ref" not in listed:
            responses[key] = self._merged(listed, listed_at, [status]) | {AUTHORED_MARK: listed}
            self._origins[listed_at + pointer(AUTHORED_MARK)] = self._origins.of(listed_at)
            return
        mark = {AUTHORED_MARK: listed} if covering == key else {ADDED_MARK: True}
        serialized = dumps(listed)
        digest = hashlib.sha256(serialized.encode()).hexdigest()[:8]
        own_name = split_pointer(listed["$ref"])[-1] if "$ref" in listed else digest
        name = f"{own_name}OrSkillc" if covering == key else f"SkillcOr{own_name}"
        responses[key] = self._share(
            name, serialized, lambda: self._merged(listed, listed_at, _PROBLEM_HEADERS) | mark
        )

    def _share(self, name: str, serialized: str, build: Callable[[], Json]) -> Json:
        if (name, serialized) not in self._shared:
            free = self._shared[name, serialized] = _unused_name(name, self._responses)
            self._responses[free] = build()
        return {"$ref": "#" + pointer("components", "responses", self._shared[name, serialized])}

    def _problem_response(self, status: int) -> Json:
        codes = [f"`{code}`: {text}" for code, (s, text) in problems.CODES.items() if s == status]
        response: Json = {"description": " ".join(codes)}
        if status in _PROBLEM_HEADERS:
            response["headers"] = {_PROBLEM_HEADERS[status]: {"schema": {"type": "string"}}}
        content = {problems.MEDIA_TYPE: {"schema": {"$ref": self._problem}}}
        return response | {"content": content, ADDED_MARK: True}

    def _merged(self, listed: Json, at: str, statuses: Iterable[int]) -> dict[str, Any]:
        """Returns a response that allows both the author's response and skillc's problem."""
        merged: dict[str, Any] = deepcopy(follow(self._document, listed, at)[0])
        for name, header in merged.get("headers", {}).items():
            header, _ = follow(self._document, header, "")
            if header.get("required"):  # skillc's own errors lack this header.
                merged["headers"][name] = deepcopy(header) | {"required": False}
        for own in filter(None, map(_PROBLEM_HEADERS.get, statuses)):
            if own.lower() not in map(str.lower, merged.get("headers", ())):
                merged.setdefault("headers", {})[own] = {"schema": {"type": "string"}}
        content = merged.setdefault("content", {})
        names = [
            name for media_type in _COVERING for name in content if essence(name) == media_type
        ]
        schema: Json = {"$ref": self._problem}
        if names:
            schema = {"anyOf": [deepcopy(content[names[0]].get("schema", True)), schema]}
        name = names[0] if names and essence(names[0]) == _COVERING[0] else _COVERING[0]
        content[name] = content.get(name, {}) | {"schema": schema}
        return merged
