"""The spec and the handlers of a skill that wraps an existing API."""

import re
from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from skillc.compiler.codegen.clients import MethodView, project_contract
from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.literals import literal
from skillc.compiler.codegen.operations_view import OperationView, ResponseView, operation_view
from skillc.compiler.codegen.signatures import OperationSignature
from skillc.compiler.spec.files import Files, Unresolved
from skillc.compiler.spec.load import load_document
from skillc.core.contract.grammar import Site, in_order, walk
from skillc.core.contract.model import LOCATIONS, Api, Contract, Response
from skillc.core.contract.reader import follow, read_api
from skillc.core.contract.upstreams import is_credential
from skillc.core.diagnostics import DiagnosticError, suggestion
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, lookup, split_pointer

UPSTREAM = "origin"


def selected_operations(files: Files, main: Path, names: Sequence[str]) -> tuple[Json, list[str]]:
    """The document with only these operations, or with all, and their names."""
    try:
        loaded = load_document(files, main, only=set(names))
        if not (names or files.errors):
            names = loaded.operation_ids
            loaded = load_document(files, main, only=set(names))
    except Unresolved as error:
        if not files.errors:
            raise SkillcError(error.message) from None
    if files.errors:
        raise DiagnosticError(files.errors)
    for name in names:
        if name not in loaded.operation_ids:
            hint = suggestion(name, loaded.operation_ids)
            raise SkillcError(f"{main.name} has no operation {name!r}; {hint}")
    if not names:
        raise SkillcError(f"{main.name} has no operations")
    return loaded.value, list(dict.fromkeys(names))


def skill_spec(selected: Json, origin: str | None, names: Sequence[str]) -> str:
    """The selected operations as a skill's spec. `origin` is the file of the API that it wraps."""
    document, api = deepcopy(selected), read_api(selected)
    document["x-skill"] = {"version": 1, "strict": False}
    for site in walk(document):
        for key in [key for key in site.node if key.startswith("x-skillc-") or key == "x-effects"]:
            del site.node[key]
        if origin and site.kind in ("document", "path item", "operation"):
            # The skill holds the origin's address and credentials. Its callers have their own.
            site.node.pop("servers", None)
            site.node.pop("security", None)
            _drop_credentials(api, site)
    if origin:
        document.get("components", {}).pop("securitySchemes", None)
        upstream = {"spec": origin, "share_models": True, "operations": list(names)}
        document["x-skill"]["upstreams"] = {UPSTREAM: upstream}
        reason = "the state is in the origin, whose mock keeps none"
        checks = dict.fromkeys(("use_after_free", "ensure_resource_availability"), reason)
        document["x-skill"]["fuzz"] = {"skip_checks": checks}
        for operation in api.operations.values():
            listed = operation.operation_id or f"{operation.method} {operation.path}"
            node = lookup(document, split_pointer(operation.pointer))
            node.setdefault("x-effects", []).append(f"{UPSTREAM}.{listed}")
    if document.get("components") == {}:
        del document["components"]
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 100}
    return str(yaml.dump(in_order("document", document), Dumper=_Dumper, **options))


def _drop_credentials(api: Api, site: Site) -> None:
    users = [
        operation
        for operation in api.operations.values()
        if f"{operation.pointer}/".startswith(f"{site.pointer}/")
    ]
    for listed in list(site.node.get("parameters", ())):
        parameter, _ = follow(api.document, listed, "")
        if all(is_credential(api, one, parameter["in"], parameter["name"]) for one in users):
            site.node["parameters"].remove(listed)


def flow_yaml(value: Json) -> str:
    """The value on one line."""
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 2**30}
    return str(yaml.dump([value], Dumper=_Dumper, default_flow_style=True, **options))[1:-2]


class _Dumper(yaml.CSafeDumper):
    """Writes YAML that means the same in versions 1.1 and 1.2."""

    def ignore_aliases(self, data: object) -> bool:
        return True


def _text_node(dumper: _Dumper, text: str) -> yaml.Node:
    style = "|" if "\n" in text else None
    if not text.replace("\n", "").isprintable() or re.match(r"[-+.]*[0-9]", text):
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _decimal_node(dumper: _Dumper, number: Decimal) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:float", str(number))


_Dumper.add_representer(str, _text_node)
_Dumper.add_representer(Decimal, _decimal_node)


@dataclass(frozen=True)
class Branch:
    condition: str
    """Empty for the last branch, which takes all other statuses."""
    answer: str


@dataclass(frozen=True)
class HandlerView:
    operation: OperationView
    call: str
    """The statement that calls the origin."""
    successes: list[Branch]
    failures: list[Branch]


def handler_views(contract: Contract) -> list[HandlerView]:
    signatures = project_contract(contract)
    hints = Hints({})
    (upstream,) = signatures.clients["upstream"].view(hints).apis
    calls = zip(signatures.operations, upstream.signatures, upstream.methods, strict=True)
    return [
        _handler(own, theirs, operation_view(own, hints), method, upstream.response_attribute)
        for own, theirs, method in calls
    ]


def _handler(
    own: OperationSignature,
    theirs: OperationSignature,
    view: OperationView,
    method: MethodView,
    with_response: str,
) -> HandlerView:
    operation = own.operation
    # An exact status goes before its range, and that before `default`.
    responses = sorted(
        zip(operation.responses, view.responses, strict=True), key=lambda pair: pair[0].status
    )
    successes = [pair for pair in responses if pair[0].status[0] == "2"] or [
        pair for pair in responses if pair[0] is operation.success
    ]
    answers = [
        Branch(_status_condition(one, "reply"), _answer(one, made, "reply"))
        for one, made in successes
    ]
    answers[-1:] = [Branch("", answers[-1].answer)] if answers else []
    failures = [
        Branch(
            " and ".join(filter(None, ("failure", _status_condition(one, "failure")))),
            _answer(one, made, "failure"),
        )
        for one, made in responses
        if one.status[0] not in "12"
    ]
    target = ""
    if len(answers) > 1:
        target = "reply: UpstreamResponse[Any] = "
    elif answers and re.search(r"\breply\.", answers[0].answer):
        target = "reply = "
    keywords = {parameter.partition(":")[0] for parameter in method.parameters}
    client = f"ctx.upstreams.{UPSTREAM}" + f".{with_response}" * bool(target)
    call = f"{target}await {client}.{method.name}({', '.join(_arguments(own, theirs, keywords))})"
    return HandlerView(view, call, answers, failures)


def _arguments(
    own: OperationSignature, theirs: OperationSignature, keywords: Collection[str]
) -> list[str]:
    arguments = []
    if body := own.operation.body:
        absent = "" if body.required else "OMITTED if request.body is None else "
        arguments.append(f"body={absent}request.body")
    if "media_type" in keywords:
        arguments.append("media_type=request.media_type")
    if "accept" in keywords:
        arguments.append("accept=request.accept")
    for location in LOCATIONS:
        if location in own.parameters:
            is_shared = own.parameters[location] == theirs.parameters[location]
            arguments.append(f"{location}=request.{location}{'' if is_shared else '.dump()'}")
        elif location in keywords:
            arguments.append(f"{location}={{}}")
    return arguments


def _status_condition(response: Response, variable: str) -> str:
    if response.status.isdigit():
        return f"{variable}.status == {response.status}"
    return (
        "" if response.status == "default" else f"{variable}.status // 100 == {response.status[0]}"
    )


def _answer(response: Response, view: ResponseView, variable: str) -> str:
    keywords = {parameter.partition(":")[0] for parameter in view.parameters}
    arguments = [f"{variable}.body"] * ("body" in keywords)
    arguments += (f"{key}={variable}.{key}" for key in ("status", "media_type") if key in keywords)
    if names := [literal(header.name) for header in response.headers]:
        pairs = ", ".join(f"{name}: {variable}.headers.get({name})" for name in names)
        arguments.append(f"headers={{{pairs}}}")
    return f"operations.{view.name}({', '.join(arguments)})"
