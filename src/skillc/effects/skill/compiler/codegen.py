"""Generates `ctx.skills`, whose classes are like those of upstreams."""

import re

from skillc.compiler.codegen.clients import ClientGenerator, ClientView
from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.projection import Projection
from skillc.compiler.codegen.shapes import Definition
from skillc.compiler.codegen.signatures import project_operations, shareable_components
from skillc.core.contract.model import Api
from skillc.core.contract.upstreams import idempotency_header
from skillc.core.jsonvalue import dumps, pointer
from skillc.core.names import pascal_case
from skillc.effects.upstream.compiler.codegen import api_views


class SkillGenerator(ClientGenerator):
    def project_included(self, own: Projection, definitions: dict[str, Definition]) -> None:
        rich, self._apis = self.contract.types == "rich", {}
        projected: dict[str, Api] = {"": self.contract}
        for name, api in self.contract.skills.items():
            at = pointer("x-skill", "called", name, "document")
            theirs = Projection(
                definitions, rich=rich, pointer_prefix=at, name_prefix=pascal_case(name)
            )
            self._apis[name] = project_operations(theirs, api)
            theirs.finish()
            for other_at, other in projected.items():
                _reuse_classes(definitions, _common_schemas(api, other), at, other_at)
            projected[at] = api

    def view(self, hints: Hints) -> ClientView:
        apis = api_views(self._apis, "SkillClient", hints, lambda op: bool(idempotency_header(op)))
        return ClientView("skills", "Skills", "BaseSkillClient", apis=apis)


GENERATOR = SkillGenerator


def _common_schemas(api: Api, other: Api) -> set[str]:
    """The components that are alike in both, with all that they refer to, as from a shared file."""
    ours, theirs = api.schemas.definitions, other.schemas.definitions
    common = {name for name in ours if name in theirs and dumps(ours[name]) == dumps(theirs[name])}
    return shareable_components(api, common)


def _reuse_classes(
    definitions: dict[str, Definition], common: set[str], at: str, other_at: str
) -> None:
    """Gives the definitions from these components of the document `at` the other one's classes."""
    component = re.compile(re.escape(at) + "/components/schemas/([^/ ]+)")
    for key, definition in definitions.items():
        names = component.findall(key)
        if names and len(names) == key.count(at) and common.issuperset(names):
            other = definitions.get(key.replace(at, other_at))
            if other and not definition.same_as:
                definition.same_as = other.same_as or other.key
