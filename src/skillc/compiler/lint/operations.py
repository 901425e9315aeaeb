"""Strictness rules for operations: a model can choose them, and they need no person."""

import re
from collections.abc import Iterator

from skillc.compiler.lint_rule import lint_rule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.contract.model import Contract, Operation, Response
from skillc.core.contract.reader import follow
from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import lookup, pointer, split_pointer
from skillc.core.names import snake_case
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import applicable
from skillc.core.wire.codecs import codec_for

_MIN_DESCRIPTION_LENGTH = 12
_PLACEHOLDER = re.compile(r"\W*(TODO|TBD|FIXME|(?i:todo:|tbd\b|lorem ipsum))")


def _title(operation: Operation) -> str:
    return operation.operation_id or f"{operation.method} {operation.path}"


@lint_rule(
    "operation-id",
    "The `operationId` names the handler and the tool. Without one, both follow the path.",
    "add an operationId, such as create_invoice",
    strictness=True,
)
def operation_id(spec: Spec) -> Iterator[Finding]:
    for operation in spec.contract.operations.values():
        if not (operation.operation_id or "").strip():
            yield Finding(operation.pointer, f"{_title(operation)} has no operationId")


@lint_rule(
    "operation-description",
    "A model chooses a tool by its description. A placeholder, a single word or the operation's "
    "own name does not count.",
    "add a description that says what the operation does and when to use it",
    strictness=True,
)
def operation_description(spec: Spec) -> Iterator[Finding]:
    for operation in spec.contract.operations.values():
        text, title = operation.description.strip(), _title(operation)
        if not text:
            yield Finding(operation.pointer, f"{title} has no description")
        elif (
            len(text.encode()) < _MIN_DESCRIPTION_LENGTH
            or _PLACEHOLDER.match(text)
            or snake_case(text, "") == operation.name
        ):
            message = f"the description of {title} says too little to choose it by"
            hint = "say what the operation does and when to use it"
            yield Finding(operation.pointer + "/description", message, hint)


@lint_rule(
    "json-body",
    "JSON, forms and streams of items are checked against their schemas. Any other body passes as "
    "text or as a file, so a schema that describes its structure would not be enforced.",
    "use application/json or a form, or make the schema a string",
    strictness=True,
)
def json_body(spec: Spec) -> Iterator[Finding]:
    for operation in spec.contract.operations.values():
        for owner in filter(None, (operation.body, *operation.responses)):
            for media in owner.content:
                if codec_for(media).follows_schema:
                    continue
                parts = applicable(media.schema)
                if "string" not in media.schema.types or parts.has(Schema.properties, Schema.items):
                    message = f"{media.media_type} is not checked against this schema"
                    yield Finding(media.pointer, message)


@lint_rule(
    "success-response",
    "Without a 2xx response, neither a handler nor a caller knows what success looks like.",
    "add a response such as '200' or '204'",
    strictness=True,
)
def success_response(spec: Spec) -> Iterator[Finding]:
    for operation in spec.contract.operations.values():
        if not any(response.status.startswith("2") for response in operation.responses):
            message = f"{_title(operation)} declares no success response"
            yield Finding(operation.pointer + "/responses", message)


@lint_rule(
    "no-callbacks",
    "A skill answers the call that it was given. skillc never sends a callback or a webhook, and "
    "an agent could not receive one.",
    "return the result, or add an operation that reads it",
    strictness=True,
)
def no_callbacks(spec: Spec) -> Iterator[Finding]:
    for site in spec.sites("document", "operation"):
        for key in ("callbacks", "webhooks", "x-webhooks"):
            if site.node.get(key):
                message = f"{key} deliver a result outside the call"
                yield Finding(site.pointer + pointer(key), message)


@lint_rule(
    "pollable-202",
    "After a 202 an agent must be able to learn the outcome. That takes a GET operation: one that "
    "the response links to, one below the same path, one whose path takes a property of the "
    "response, or any with a `Location` header.",
    "add a GET operation for the outcome, and link to it from this response",
    strictness=True,
)
def pollable_202(spec: Spec) -> Iterator[Finding]:
    reads = [
        operation for operation in spec.contract.operations.values() if operation.method == "GET"
    ]
    for operation in spec.contract.operations.values():
        for response in operation.responses:
            if response.status == "202" and not _polls(spec.contract, operation, response, reads):
                message = f"{_title(operation)} answers 202, and there is no operation to poll"
                yield Finding(operation.pointer + "/responses/202", message)


@lint_rule(
    "human-in-the-loop",
    "A skill runs to its end without waiting for a person.",
    "split the step: one operation asks, and another reads the decision",
    strictness=True,
)
def human_in_the_loop(spec: Spec) -> Iterator[Finding]:
    for site in spec.sites():
        if site.node.get("x-human-in-the-loop", False) is not False:
            yield Finding(site.pointer + "/x-human-in-the-loop", "this step waits for a person")


def _polls(
    contract: Contract, operation: Operation, response: Response, reads: list[Operation]
) -> bool:
    listed = lookup(contract.document, split_pointer(response.pointer)).get("links", {})
    links = [follow(contract.document, link, "")[0] for link in listed.values()]
    linked = {
        link.get("operationId", pointer(*split_pointer(link.get("operationRef", ""))))
        for link in links
    }
    has_location = any(header.name.lower() == "location" for header in response.headers)
    given = {
        snake_case(name, "")
        for media in response.content
        for name in applicable(media.schema).properties
    }
    return any(
        has_location
        or not linked.isdisjoint((read.operation_id, read.pointer))
        or read is operation
        or read.path.startswith(operation.path.rstrip("/") + "/{")
        or any(snake_case(parameter.name, "") in given for parameter in read.parameters_in("path"))
        for read in reads
    )


@lint_rule(
    "fuzz-waiver",
    "A waiver for an operation that does not exist has no effect.",
    "write the operation's operationId",
)
def fuzz_waiver(spec: Spec) -> Iterator[Finding]:
    known = list(map(_title, spec.contract.operations.values()))
    for name in spec.contract.document["x-skill"].get("fuzz", {}).get("waivers", {}):
        if name not in known:
            at = pointer("x-skill", "fuzz", "waivers", name)
            yield Finding(at, f"there is no operation {name}", suggestion(name, known))


RULES = (
    operation_id,
    operation_description,
    json_body,
    success_response,
    no_callbacks,
    pollable_202,
    human_in_the_loop,
    fuzz_waiver,
)
