"""The typed clients on a handler's `ctx`. Each kind of effect has a `ClientGenerator`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.projection import Projection
from skillc.compiler.codegen.shapes import Definition, Member, Shape
from skillc.compiler.codegen.signatures import (
    OperationSignature,
    project_members,
    project_operations,
)
from skillc.core.contract.kinds import KINDS
from skillc.core.contract.model import Contract
from skillc.core.names import deduplicate, snake_case

# A method with one of these names would shadow a name that later signatures use.
_NAMES_IN_SIGNATURES = frozenset(
    {"bool", "bytes", "date", "datetime", "dict", "int", "list", "models", "object", "self", "str"}
)


@dataclass(frozen=True)
class MethodView:
    name: str
    parameters: list[str]
    result: str
    docstring: str
    call: str


@dataclass(frozen=True)
class ApiView:
    """The class for one API, such as that of `ctx.upstreams.billing`."""

    name: str
    attribute: str
    class_name: str
    base: str
    methods: list[MethodView]
    response_attribute: str
    """`with_response`, unless an operation has that name."""
    response_methods: list[MethodView]
    signatures: list[OperationSignature]


@dataclass(frozen=True)
class ClientView:
    """One attribute of `ctx`. It has either methods, or an attribute for each of its APIs."""

    attribute: str
    class_name: str
    base: str
    """The class in `skillc.runtime` that holds the methods' logic."""
    docstring: str = ""
    methods: Sequence[MethodView] = ()
    apis: Sequence[ApiView] = ()


class ClientGenerator(ABC):
    """A kind's `compiler.codegen.GENERATOR`. Its methods are called once each, in this order."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract

    def project_own(self, own: Projection) -> None:  # noqa: B027 - optional
        """Defines the models for schemas in the skill's own document."""

    def project_included(self, own: Projection, definitions: dict[str, Definition]) -> None:  # noqa: B027
        """Defines the models for documents that the contract includes."""

    @abstractmethod
    def view(self, hints: Hints) -> ClientView: ...


@dataclass(frozen=True)
class Signatures:
    """The shapes of everything that a handler is given, returns or calls."""

    definitions: dict[str, Definition]
    operations: list[OperationSignature]
    settings: Shape | None
    clients: dict[str, ClientGenerator]
    """By kind."""


def project_contract(contract: Contract) -> Signatures:
    definitions: dict[str, Definition] = {}
    own = Projection(definitions, rich=contract.types == "rich")
    operations = project_operations(own, contract)
    clients: dict[str, ClientGenerator] = {
        name: kind.load("compiler.codegen", "GENERATOR")(contract) for name, kind in KINDS.items()
    }
    for client in clients.values():
        client.project_own(own)
    settings = None
    if contract.settings:
        members = project_members(own, contract.settings, "Settings")
        settings = own.group("/x-skill/settings", "Settings", members, "The skill's settings.")
    own.finish()
    for client in clients.values():
        client.project_included(own, definitions)
    return Signatures(definitions, operations, settings, clients)


def method_names(names: Iterable[str], *reserved: str) -> dict[str, str]:
    return deduplicate({name: name for name in names}, _NAMES_IN_SIGNATURES.union(reserved))


def keyword_parameters(
    members: Collection[Member], hints: Hints, *reserved: str
) -> tuple[dict[str, str], list[str]]:
    """Returns the Python name of each member, and a method's parameter list for them."""
    preferred = {one.wire_name: snake_case(one.wire_name, "param") for one in members}
    names = deduplicate(preferred, {"self", "models", *reserved})
    parameters = [
        f"{names[one.wire_name]}: {hints.of(one.shape, module='models')}"
        + ("" if one.required else " = None" if one.default is None else " = OMITTED")
        for one in members
    ]
    return names, ["*", *parameters] if parameters else []
