"""Builds the arguments of a FastAPI route that describe an operation on the app's docs page."""

from inspect import Parameter, Signature
from typing import Annotated, Any

from fastapi import Path, Request, Response
from fastapi.utils import is_body_allowed_for_status_code

from skillc.core.contract.model import Contract, Operation
from skillc.core.contract.public import public_contract
from skillc.core.contract.reader import follow
from skillc.core.jsonvalue import Json, lookup, split_pointer
from skillc.core.schema.model import REFERENCE_PREFIX, JsonSchema
from skillc.runtime.models.json_schema import SpecType, definition_name, relinked

_SCHEMA_KEYS = ("schema", "itemSchema")
_MAPS = ("content", "headers", "encoding", "examples", "responses")
_COPIED = ("summary", "description", "tags", "deprecated")


class OperationDocs:
    def __init__(self, contract: Contract, operation: Operation) -> None:
        self._contract = public_contract(contract)
        self._operation = self._contract.operations[operation.name]
        self._prefix = f"{contract.skill_id}__"
        self._schemas: list[JsonSchema] = []

    def signature(self, path_names: dict[str, str]) -> Signature:
        """Declares the path parameters. FastAPI merges them with a dependency's of one name."""
        declared = {
            parameter.name: parameter for parameter in self._operation.parameters_in("path")
        }
        hints: dict[str, Any] = {"skillc_request": Request}
        for name in filter(declared.__contains__, path_names):
            path = Path(description=declared[name].description or None)
            described = SpecType(declared[name].schema, self._prefix)
            hints[path_names[name]] = Annotated[str, path, described]
        return Signature(
            [Parameter(name, Parameter.KEYWORD_ONLY, annotation=hints[name]) for name in hints]
        )

    def options(self) -> dict[str, Any]:
        published = self._at(self._operation.pointer)
        parts = {key: published[key] for key in ("requestBody", "responses") if key in published}
        extra = self._inlined(parts)
        responses = extra.pop("responses")
        if parameters := [p for p in self._operation.parameters if p.location != "path"]:
            extra["parameters"] = [self._inlined(self._at(p.pointer)) for p in parameters]
        # FastAPI adds components only for types that a route names. It prints no response model
        # for a class without a media type, and wants a status that allows a body beside one.
        components = SpecType(
            self._contract.schemas.compile({"allOf": self._schemas}), self._prefix
        )
        statuses = sorted(int(status) for status in responses if status.isdigit())
        return {key: published[key] for key in _COPIED if key in published} | {
            "operation_id": self._operation.operation_id,
            "openapi_extra": extra,
            "responses": responses,
            "response_model": Annotated[Any, components],
            "response_class": Response,
            "status_code": next(filter(is_body_allowed_for_status_code, statuses)),
        }

    def _at(self, at: str) -> Json:
        return lookup(self._contract.document, split_pointer(at))

    def _inlined(self, node: Json) -> dict[str, Any]:
        """Inlines every reference but those to schemas, and drops links, which would dangle."""
        inlined = {}
        for key, value in follow(self._contract.document, node, "")[0].items():
            if key in _SCHEMA_KEYS:
                self._schemas.append(value)
                inlined[key] = relinked(value, self._link)
            elif key in _MAPS:
                entries = ((name, entry) for name, entry in value.items() if _is_entry(key, name))
                inlined[key] = {name: self._inlined(entry) for name, entry in entries}
            elif key == "requestBody":
                inlined[key] = self._inlined(value)
            elif key != "links" and not key.startswith("x-skillc-"):
                inlined[key] = value
        return inlined

    def _link(self, name: str) -> str:
        return REFERENCE_PREFIX + definition_name(self._prefix, name)


def _is_entry(key: str, name: str) -> bool:
    return key != "responses" or not name.startswith("x-")
