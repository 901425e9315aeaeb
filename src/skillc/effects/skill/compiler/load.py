"""Completes `x-skill.skills` with a copy of each operation that this skill may call."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any

from skillc.compiler.spec.files import Unresolved
from skillc.compiler.spec.load import LoadedSkills, Loading, load_skill
from skillc.compiler.spec.model import Spec
from skillc.core.contract.effects import listed_name, writes_and_destroys
from skillc.core.contract.grammar import add_components
from skillc.core.contract.model import ADDED_MARK, AUTHORED_MARK, Contract, Operation
from skillc.core.contract.reader import follow
from skillc.core.diagnostics import DiagnosticError, suggestion
from skillc.core.jsonvalue import Json, lookup, pointer, split_pointer
from skillc.core.project import Project


def complete(loading: Loading) -> None:
    skill = loading.skill
    for name, listed in ({} if loading.files.errors else skill["skills"]).items():
        at = pointer("x-skill", "skills", name)
        try:
            if name in skill.get("upstreams", ()):
                raise Unresolved(f"{name} is also the name of an upstream", "rename the upstream")
            callee = _load_callee(loading.files.project, name, loading.loaded)
        except Unresolved as error:
            loading.report(at, "called-skill", error.message, error.hint)
            continue
        known = list(map(listed_name, callee.contract.operations.values()))
        for index, operation in enumerate(listed):
            if operation not in known:
                message, hint = (
                    f"{name} has no operation {operation!r}",
                    suggestion(operation, known),
                )
                loading.report(f"{at}/{index}", "called-skill", message, hint)
        document = called_document(callee.contract, listed)
        skill.setdefault("called", {})[name] = {"document": document}
        loading.origins[pointer("x-skill", "called", name)] = loading.origins.of(at)
        loading.unhashed_files.extend((*callee.files, *callee.unhashed_files))


def _load_callee(project: Project, name: str, loaded: LoadedSkills) -> Spec:
    if name not in (known := project.skill_ids()):
        raise Unresolved(f"the project has no skill {name!r}", suggestion(name, known))
    if name not in loaded:
        try:
            loaded[name] = load_skill(project, name, loaded, validate=False)
        except DiagnosticError as error:
            loaded[name] = error
    if (callee := loaded[name]) is None:
        loading = [skill for skill, spec in loaded.items() if spec is None]
        cycle = " -> ".join([*loading[loading.index(name) :], name])
        hint = "move what they have in common into a third skill or a shared package"
        raise Unresolved(f"skills may not call each other in a cycle: {cycle}", hint)
    if isinstance(callee, DiagnosticError):
        first = callee.diagnostics[0]
        if first.rule == "called-skill":
            raise Unresolved(f"in {name}, {first.message}", first.hint)
        raise Unresolved(
            f"the spec of {name} does not load: {first.message}", f"fix {first.location}"
        )
    return callee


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
