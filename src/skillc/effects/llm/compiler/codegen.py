"""Generates `ctx.llm`: a method for each model call, and the models of its values."""

import re

from skillc.compiler.codegen.clients import (
    ClientGenerator,
    ClientView,
    MethodView,
    keyword_parameters,
    method_names,
)
from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.literals import docstring, literal
from skillc.compiler.codegen.projection import Projection
from skillc.compiler.codegen.shapes import NULL, ListOf, Member, Shape, Simple, class_name, union
from skillc.compiler.codegen.signatures import project_members
from skillc.core.schema.model import Schema
from skillc.effects.llm.declaration import Attachment, ModelCall, model_calls


class LlmGenerator(ClientGenerator):
    def project_own(self, own: Projection) -> None:
        self._calls = {
            name: (call, _params(own, call), _result(own, call))
            for name, call in model_calls(self.contract).items()
        }

    def view(self, hints: Hints) -> ClientView:
        names = method_names(self._calls)
        methods = [_method(names[name], *parts, hints) for name, parts in self._calls.items()]
        note = docstring("The model calls that the spec allows.")
        return ClientView("llm", "Llm", "BaseLlm", note, methods)


GENERATOR = LlmGenerator


def _params(own: Projection, call: ModelCall) -> list[Member]:
    members = project_members(own, call.params, class_name(call.operation.name))
    for member in members:
        attachment = call.attachments.get(member.wire_name)
        if attachment and not attachment.is_base64:
            member.shape = _file_shape(call.params[member.wire_name], attachment)
    return members


def _file_shape(schema: Schema, attachment: Attachment) -> Shape:
    """Bytes are enough if the spec gives their media type. Otherwise a File must state it."""
    shape = union([Simple.FILE, *[Simple.BYTES] * attachment.is_concrete])
    if "array" in schema.types:
        # A list is invariant, so each type of item needs its own.
        shape = union([ListOf(Simple.FILE), *[ListOf(Simple.BYTES)] * attachment.is_concrete])
    return union([shape, *[NULL] * ("null" in schema.types)])


def _result(own: Projection, call: ModelCall) -> Shape:
    own.name_root(call.returns.pointer, class_name(call.operation.name) + "Answer")
    return own.shape(call.returns)


def _method(
    name: str, call: ModelCall, params: list[Member], shape: Shape, hints: Hints
) -> MethodView:
    result = hints.of(shape, module="models")
    # The body evaluates the result's type, so a parameter must not hide a name in it.
    in_body = ["cast", *re.findall(r"\b(?:bool|date|datetime|dict|int|list|str)\b", result)]
    names, parameters = keyword_parameters(params, hints, *in_body)
    values = ", ".join(f"{literal(key)}: {value}" for key, value in names.items())
    ask = f"await self._ask({literal(call.operation.name)}, {result}, {{{values}}})"
    note = docstring(call.operation.description, f"Asks {call.full_model}.", indent=8)
    return MethodView(name, parameters, result, note, f"cast({literal(result)}, {ask})")
