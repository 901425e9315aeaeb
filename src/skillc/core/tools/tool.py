"""Derives tools from a contract. MCP and every export use these."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from random import Random

from skillc.core.contract.effects import effects_of, writes_and_destroys
from skillc.core.contract.model import Contract, Operation
from skillc.core.jsonvalue import Json, lookup, split_pointer
from skillc.core.names import snake_case
from skillc.core.samples import NoSampleError, sample_arguments
from skillc.core.tools.descriptions import paragraphs
from skillc.core.tools.inputs import Inputs, inputs_of
from skillc.core.tools.outputs import Outputs, outputs_of
from skillc.core.wire.messages import Arguments

_DEPRECATED = "Deprecated: use another tool if one does the job."
_MAX_NAME_LENGTH = 64
# An operationId that ends like a hash gets a hash too, so that it cannot equal a shortened name.
_USABLE_ID = re.compile(r"[A-Za-z0-9_-]+(?<!-[0-9a-f]{8})")


@dataclass(frozen=True, eq=False)
class Tool:
    contract: Contract
    operation: Operation
    name: str

    @cached_property
    def inputs(self) -> Inputs:
        return inputs_of(self.operation)

    @cached_property
    def outputs(self) -> Outputs:
        return outputs_of(self.operation)

    @property
    def title(self) -> str:
        return " ".join(self.operation.summary.split()) or (
            self.operation.name.replace("_", " ").strip().capitalize()
        )

    @property
    def description(self) -> str:
        text = paragraphs(self.operation.summary, self.operation.description) or self.title
        return paragraphs(self.deprecation, text)

    @property
    def deprecation(self) -> str:
        """No tool format has a field for this, so the notice starts the description."""
        node = lookup(self.contract.document, split_pointer(self.operation.pointer))
        return _DEPRECATED if node.get("deprecated") else ""

    @property
    def annotations(self) -> dict[str, bool]:
        operation, key = self.operation, self.operation.idempotency_key
        effects = effects_of(self.contract, operation)
        writes, destroys = writes_and_destroys(self.contract, operation)
        return {
            "readOnlyHint": not writes,
            "destructiveHint": destroys,
            "idempotentHint": not writes
            or operation.method in ("PUT", "DELETE")
            or bool(key and key.required),
            "openWorldHint": any(effect.is_external for effect in effects),
        }

    @property
    def signature(self) -> dict[str, Json]:
        """The part of the definition that is sent to model providers."""
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self.inputs.schema,
        }

    @cached_property
    def definition(self) -> dict[str, Json]:
        """The tool as MCP's `tools/list` returns it."""
        return self.signature | {
            "title": self.title,
            "outputSchema": self.outputs.schema,
            "annotations": self.annotations,
        }


def all_tools(contract: Contract) -> list[Tool]:
    """Includes the operations that must not be offered to a model."""
    return [
        Tool(contract, operation, _tool_name(contract.skill_id, operation))
        for operation in contract.operations.values()
    ]


def offered_tools(contract: Contract) -> list[Tool]:
    return [tool for tool in all_tools(contract) if tool.operation.agent]


def within_length(name: str, identity: str, limit: int = _MAX_NAME_LENGTH) -> str:
    """Shortens `name` to the limit, and ends it with a hash of `identity`."""
    return f"{name[: limit - 9].rstrip('-')}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def _tool_name(skill_id: str, operation: Operation) -> str:
    """The name depends only on the skill's id and the operation, so adding one renames no other.

    A skill's id cannot contain a double underscore, so two skills' tools never share a name.
    """
    key = operation.operation_id or f"{operation.method} {operation.path}"
    name = f"{skill_id}__{key}"
    if _USABLE_ID.fullmatch(key) and len(name) <= _MAX_NAME_LENGTH:
        return name
    words = re.sub(r"\W", "", snake_case(key, "operation"), flags=re.ASCII)
    return within_length(f"{skill_id[:30]}__{words}", name)


def example_request(tool: Tool) -> Arguments | None:
    try:
        return sample_arguments(tool.contract, tool.operation, Random(tool.name))
    except NoSampleError:
        return None
