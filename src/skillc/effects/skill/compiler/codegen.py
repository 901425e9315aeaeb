"""Generates `ctx.skills`, whose classes are like those of upstreams."""

from skillc.compiler.codegen.clients import (
    ClientGenerator,
    ClientView,
)
from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.projection import Projection
from skillc.compiler.codegen.shapes import (
    Definition,
)
from skillc.compiler.codegen.signatures import (
    project_operations,
)
from skillc.core.contract.upstreams import idempotency_header
from skillc.core.jsonvalue import pointer
from skillc.core.names import pascal_case
from skillc.effects.upstream.compiler.codegen import api_views


class SkillGenerator(ClientGenerator):
    def project_included(self, own: Projection, definitions: dict[str, Definition]) -> None:
        rich, self._apis = self.contract.types == "rich", {}
        for name, api in self.contract.skills.items():
            at = pointer("x-skill", "called", name, "document")
            theirs = Projection(
                definitions, rich=rich, pointer_prefix=at, name_prefix=pascal_case(name)
            )
            self._apis[name] = project_operations(theirs, api)
            theirs.finish()

    def view(self, hints: Hints) -> ClientView:
        apis = api_views(self._apis, "SkillClient", hints, lambda op: bool(idempotency_header(op)))
        return ClientView("skills", "Skills", "BaseSkillClient", apis=apis)


GENERATOR = SkillGenerator
