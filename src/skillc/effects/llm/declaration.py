"""Each entry of `x-skill.llm` as an effect.

An entry is described as an operation whose body is its parameters and whose response is its
`returns`. So it is masked, linked to people and compared like a call of an upstream.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from skillc.core.contract.effects import ApiCall, declared_effects
from skillc.core.contract.model import Api, Body, Contract, Media, Operation, Response, essence
from skillc.core.contract.values import value_type
from skillc.core.jsonvalue import Json, dumps, pointer
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import applicable
from skillc.core.schema.views import standalone, view

NAME = "llm"
"""The kind, the key in `x-skill`, and the word in its environment variables."""
PDF = "application/pdf"

_DEFAULT_MAX_TOKENS = 1024


class Attachment(NamedTuple):
    """How a parameter holds an image or a PDF, or a list of them."""

    media_type: str
    """Its `contentMediaType`, which may be `image/*` or empty."""
    is_base64: bool

    @property
    def is_concrete(self) -> bool:
        return bool(self.media_type) and "*" not in self.media_type


@dataclass(frozen=True, eq=False)
class ModelCall(ApiCall):
    provider: Literal["anthropic", "openai"]
    model: str
    """The provider's name for it."""
    prompt: str
    max_tokens: int
    params: Mapping[str, Schema]
    returns: Schema

    @property
    def full_model(self) -> str:
        return f"{self.provider}/{self.model}"

    @property
    def definition(self) -> object:
        return self.full_model, self.prompt, self.max_tokens, self.returns_text

    @cached_property
    def returns_text(self) -> str:
        """`returns` with its descriptions, which the model reads as it reads the prompt."""
        return dumps(standalone(view(self.returns, "response")))

    @cached_property
    def attachments(self) -> dict[str, Attachment]:
        """By parameter."""
        return {name: one for name, schema in self.params.items() if (one := _attachment(schema))}


def effects(contract: Contract) -> list[ModelCall]:
    operations: dict[str, Operation] = {}
    api, calls = Api(contract.document, contract.schemas, operations, contract.limits), []
    for name, entry in contract.document["x-skill"][NAME].items():
        at, title = pointer("x-skill", NAME, name), f"{NAME}.{name}"
        params = {
            key: contract.schemas.compile(schema, at + pointer("params", key))
            for key, schema in entry.get("params", {}).items()
        }
        returns = contract.schemas.compile(entry["returns"], f"{at}/returns")
        closed = {"type": "object", "required": list(params), "additionalProperties": False}
        body = contract.schemas.compile(closed | {"properties": params})
        operations[name] = _operation(name, at, entry, body, returns)
        provider, _, model = entry["model"].partition("/")
        calls.append(
            ModelCall(
                kind=NAME,
                name=title,
                title=title,
                writes=False,
                is_destructive=False,
                api=api,
                operation=operations[name],
                provider=provider,
                model=model,
                prompt=entry["prompt"],
                max_tokens=int(entry.get("max_tokens", _DEFAULT_MAX_TOKENS)),
                params=params,
                returns=returns,
            )
        )
    return calls


def model_calls(contract: Contract | None) -> dict[str, ModelCall]:
    """By their names in the spec."""
    found = declared_effects(contract) if contract else []
    return {call.operation.name: call for call in found if isinstance(call, ModelCall)}


def is_attachable(media_type: str) -> bool:
    return media_type == PDF or media_type.startswith("image/")


def _attachment(schema: Schema) -> Attachment | None:
    kind, parts = value_type(schema).innermost, applicable(schema)
    leaves = applicable(schema, *parts.all(Schema.items))
    media_type = essence(leaves.first(Schema.content_media_type))
    if kind == "binary" or (kind in ("text", "base64") and is_attachable(media_type)):
        return Attachment(media_type, is_base64=kind == "base64")
    return None


def _operation(name: str, at: str, entry: Json, body: Schema, returns: Schema) -> Operation:
    return Operation(
        name=name,
        operation_id=name,
        method="POST",
        path=f"/{name}",
        pointer=at,
        summary="",
        description=entry.get("description", ""),
        parameters=(),
        body=Body(True, (Media("application/json", body, at),), "", at),
        responses=(Response("200", (Media("application/json", returns, at),), (), "", at),),
        security=(),
        timeout=0,
        agent=False,
        writes=False,
    )
