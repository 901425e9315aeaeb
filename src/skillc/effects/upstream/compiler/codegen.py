"""Generates `ctx.upstreams`: a class for each upstream, with a method for each operation."""

from collections.abc import Callable, Mapping

from skillc.compiler.codegen.clients import (
    ApiView,
    ClientGenerator,
    ClientView,
    MethodView,
    method_names,
)
from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.literals import docstring, literal
from skillc.compiler.codegen.operations_view import about, either, payload_hints
from skillc.compiler.codegen.projection import Projection
from skillc.compiler.codegen.shapes import Definition, class_name
from skillc.compiler.codegen.signatures import OperationSignature, project_operations
from skillc.core.contract.model import Operation
from skillc.core.contract.upstreams import idempotency_header, shares_models
from skillc.core.names import deduplicate, pascal_case
from skillc.effects.upstream.declaration import document_pointer


class UpstreamGenerator(ClientGenerator):
    def project_included(self, own: Projection, definitions: dict[str, Definition]) -> None:
        contract, self._apis = self.contract, {}
        for name, api in contract.upstreams.items():
            theirs = Projection(
                definitions,
                rich=contract.types == "rich",
                pointer_prefix=document_pointer(name),
                name_prefix=pascal_case(name),
            )
            if shares_models(contract, name):
                # This loads the diff and the solver, which most specs do not need.
                from skillc.effects.upstream.compiler.sharing import shared_schemas

                theirs.share(own, shared_schemas(contract, api))
            self._apis[name] = project_operations(theirs, api)
            theirs.finish()

    def view(self, hints: Hints) -> ClientView:
        # Vendors often accept an idempotency key without declaring the header.
        apis = api_views(self._apis, "Upstream", hints, takes_key=lambda call: call.writes)
        return ClientView("upstreams", "Upstreams", "BaseUpstream", apis=apis)


GENERATOR = UpstreamGenerator


def api_views(
    apis: Mapping[str, list[OperationSignature]],
    suffix: str,
    hints: Hints,
    takes_key: Callable[[Operation], bool],
) -> list[ApiView]:
    """`suffix` ends each class's name. `takes_key` says if a method has an `idempotency_key`."""
    base = f"Base{suffix}"
    classes = deduplicate({name: class_name(name) + suffix for name in apis}, {base})
    views = []
    for api, calls in apis.items():
        names = method_names(call.operation.name for call in calls)
        methods, response_methods = (
            [
                _method(call, names[call.operation.name], hints, whole, takes_key(call.operation))
                for call in calls
            ]
            for whole in (False, True)
        )
        attribute = "with_response" + "_" * ("with_response" in names.values())
        views.append(
            ApiView(
                literal(api), api, classes[api], base, methods, attribute, response_methods, calls
            )
        )
    return views


def _method(
    signature: OperationSignature, name: str, hints: Hints, with_response: bool, takes_key: bool
) -> MethodView:
    operation = signature.operation
    keywords = {}
    if operation.body:
        omitted = "" if operation.body.required else " = OMITTED"
        body = payload_hints(signature.body, hints)
        if signature.body.form is not None:
            body += [hints.of(signature.body.form, module="models"), "Mapping[str, object]"]
        keywords["body"] = either(body) + omitted
        if len(operation.body.content) > 1 or signature.body.has_bytes:
            keywords["media_type"] = "str | None = None"
    for location, shape in signature.parameters.items():
        hint = hints.of(shape, module="models") + " | Mapping[str, object]"
        is_required = any(
            parameter.required and parameter is not idempotency_header(operation)
            for parameter in operation.parameters_in(location)
        )
        keywords[location] = hint if is_required else f"{hint} | None = None"
    if len(operation.success_media_types) > 1:
        keywords["accept"] = "str | None = None"
    if takes_key:
        keywords["idempotency_key"] = "str | None = None"
    successes = [
        response for response in signature.responses if response.response.status.startswith("2")
    ]
    successes = successes or [
        response for response in signature.responses if response.response is operation.success
    ]
    result = either(
        [h for response in successes for h in payload_hints(response.body, hints) or ["None"]]
        or ["None"]
    )
    arguments = ", ".join([literal(operation.name), result, *(f"{key}={key}" for key in keywords)])
    parameters = [f"{key}: {hint}" for key, hint in keywords.items()]
    call = f"cast({literal(result)}, await self._call({arguments}))"
    if with_response:
        result, call = f"UpstreamResponse[{result}]", f"await self._response({arguments})"
    return MethodView(
        name=name,
        parameters=["*", *parameters] if parameters else [],
        result=result,
        docstring=docstring(*about(operation), indent=8),
        call=call,
    )
