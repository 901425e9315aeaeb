"""The part of another skill's contract that its caller's generated client needs."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any

from skillc.core.contract.effects import listed_name, writes_and_destroys
from skillc.core.contract.grammar import add_components
from skillc.core.contract.model import ADDED_MARK, AUTHORED_MARK, Contract, Operation
from skillc.core.contract.reader import follow
from skillc.core.jsonvalue import Json, lookup, pointer, split_pointer


def called_document(callee: Contract, names: Collection[str]) -> Json:
    """Only these operations and what they refer to, without skillc's own errors."""
    source = callee.document
    paths: dict[str, Any] = {}
    for operation in callee.operations.values():
        if listed_name(operation) in names:
            item, at = follow(
                source, source["paths"][operation.path], pointer("paths", operation.path)
            )
            owner = paths.setdefault(operation.path, {})
            if "parameters" in item:
                owner["parameters"] = deepcopy(item["parameters"])
            *steps, method = split_pointer(operation.pointer.removeprefix(at))
            for step in steps:
                owner = owner.setdefault(step, {})
            owner[method] = _operation(callee, operation)
    document = {"openapi": source["openapi"], "paths": paths, "components": {}}
    add_components(document, source)
    return document


def _operation(callee: Contract, operation: Operation) -> Json:
    source = callee.document
    node = lookup(source, split_pointer(operation.pointer))
    responses = {}
    for status, listed in node["responses"].items():
        if not status.startswith("x-"):
            response, _ = follow(source, listed, "")
            if not response.get(ADDED_MARK):
                responses[status] = response.get(AUTHORED_MARK, listed)
    kept = {key: value for key, value in node.items() if key not in ("x-effects", "callbacks")}
    writes, destroys = writes_and_destroys(callee, operation)
    return deepcopy(kept | {"responses": responses, "x-writes": writes, "x-destructive": destroys})
