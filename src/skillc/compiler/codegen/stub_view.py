"""The docstring of a handler's stub, which tells its author what to do."""

from collections.abc import Iterator, Mapping

from skillc.compiler.codegen.clients import ClientView
from skillc.compiler.codegen.literals import docstring
from skillc.compiler.codegen.operations_view import OperationView
from skillc.core.contract.effects import Effect, declared_effects, effects_of
from skillc.core.contract.model import Contract, Operation


def stub_docstring(
    contract: Contract, view: OperationView, clients: Mapping[str, ClientView], module: str
) -> str:
    """`clients` is by kind of effect, and `module` is the handlers' name for `operations`."""
    operation = contract.operations[view.name]
    effects = ""
    if operation.effects is None and declared_effects(contract):
        effects = "It may use every effect of the skill, since it has no x-effects."
    elif listed := effects_of(contract, operation):
        effects = "\n".join(["It may use:", *(f"- {_method(one, clients)}" for one in listed)])
    return docstring(
        operation.summary,
        operation.description,
        f"{operation.method} {operation.path}",
        effects,
        "\n".join(["It returns one of:", *_answers(operation, view, module)]),
    )


def _method(effect: Effect, clients: Mapping[str, ClientView]) -> str:
    client = clients[effect.kind]
    owner, _, name = effect.name.rpartition(".")
    methods = next((api.methods for api in client.apis if api.attribute == owner), client.methods)
    # A reserved name, such as `list`, has gained an underscore.
    suffix = "" if any(method.name == name for method in methods) else "_"
    return f"ctx.{client.attribute}.{effect.name}{suffix}"


def _answers(operation: Operation, view: OperationView, module: str) -> Iterator[str]:
    for response, answer in zip(operation.responses, view.responses, strict=True):
        required = [one for one in answer.parameters if one != "*" and " = " not in one]
        value = f"{module}.{answer.name}({', '.join(required)})"
        if response is operation.success and not any("headers: " in one for one in required):
            value = f"{view.bare_reply} for {response.status}"
        yield f"- {value}: {' '.join(response.description.split())}".removesuffix(": ")
