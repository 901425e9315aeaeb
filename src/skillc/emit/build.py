"""A skill's files, from its spec. Nothing is written here."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

from skillc.diagnostics import Diagnostic, Findings, Location
from skillc.emit.class_names import class_names
from skillc.emit.effects_view import query_views, shapes_in_effects, upstream_views
from skillc.emit.hints import Hints
from skillc.emit.layout import HANDLERS, NAMES, header, read_names
from skillc.emit.literals import docstring
from skillc.emit.migration import row_view
from skillc.emit.models_view import ModelsView, shapes_in_models
from skillc.emit.operations_view import (
    OperationView,
    operation_view,
    shapes_in_operations,
)
from skillc.emit.rendering import Renderer, tidied
from skillc.emit.signatures import project_contract
from skillc.emit.stubs import HandlersModule
from skillc.emit.writer import Change, ConflictError
from skillc.jsonvalue import dumps
from skillc.project import Project
from skillc.spec.code_hash import code_hash, handler_files
from skillc.spec.model import Spec

_MODULES = ("models.py", "operations.py", "wrappers.py", "routes.py")
_NAMES_FORMAT = 1


@dataclass(frozen=True)
class Build:
    generated: dict[str, str]
    """By name in generated/<id>/."""
    handlers: list[Change]
    """To handler files that are new or gain stubs."""
    diagnostics: list[Diagnostic]


def build_skill(project: Project, spec: Spec) -> dict[str, str]:
    return build(project, spec).generated


def build(project: Project, spec: Spec) -> Build:
    contract = spec.contract
    skill_id = contract.skill_id
    signatures = project_contract(contract)
    definitions = signatures.definitions
    names, recorded = class_names(spec, definitions, read_names(project.generated / skill_id))
    shapes = chain(
        shapes_in_models(definitions),
        shapes_in_operations(signatures.operations),
        shapes_in_effects(signatures),
    )
    hints = Hints(shapes, {each.label: names[key] for key, each in definitions.items()})
    operations = [operation_view(each, hints) for each in signatures.operations]
    values = {
        "contract": contract,
        "skill_id": skill_id,
        "models": ModelsView(definitions, names, hints),
        "operations": operations,
        "queries": query_views(signatures, hints),
        "upstreams": upstream_views(signatures, hints),
        "settings": signatures.settings and hints.of(signatures.settings, module="models"),
    }
    renderer = Renderer(project)
    stubs = _Stubs(project, skill_id, operations)
    modules = {name: header("#") + renderer.render(name, values) for name in _MODULES}
    modules = tidied(modules | stubs.render(renderer, values))
    handlers = stubs.changes(modules.pop(HANDLERS, ""))
    home = project.handlers / skill_id
    written = {
        change.path.name: change.new or b"" for change in handlers if change.path.parent == home
    }
    digest = code_hash(project, spec, handler_files(project, skill_id) | written)
    generated = {
        "__init__.py": header("#") + docstring(f"The skill {skill_id}.") + "\n",
        **modules,
        "openapi.json": dumps(contract.document, indent=2) + "\n",
        NAMES: dumps({"format": _NAMES_FORMAT, "classes": recorded}, indent=2) + "\n",
        "migration.sql": header("--")
        + f"-- code_hash: {digest}\n"
        + renderer.render("migration.sql", values | {"row": row_view(contract, digest)}),
    }
    return Build(generated, handlers, stubs.findings)


class _Stubs:
    def __init__(self, project: Project, skill_id: str, operations: list[OperationView]) -> None:
        self._path = project.handlers / skill_id / HANDLERS
        self._module = None
        self._missing = operations
        self._names = [operation.name for operation in operations]
        self.findings: list[Diagnostic] = []
        if (package := self._path.with_suffix("") / "__init__.py").exists():
            message = f"this package would hide {HANDLERS}, where the handlers belong"
            hint = f"give it another name, and import its handlers in {HANDLERS}"
            place = Location(project.relative(package))
            raise Findings(
                [Diagnostic("handler-package", message, place, hint=hint, skill=skill_id)]
            )
        if self._path.exists() and (source := self._path.read_bytes()):
            self._module = HandlersModule.parse(source, project.relative(self._path), skill_id)
            missing = set(self._module.missing(self._names))
            self._missing = [each for each in operations if each.name in missing]
            self.findings += self._module.findings(set(self._names))

    def render(self, renderer: Renderer, values: dict[str, object]) -> dict[str, str]:
        if self._module and not self._missing:
            return {}
        module = self._module.stub_module_name() if self._module else "operations"
        own = {"operations": self._missing, "module": module, "is_new": self._module is None}
        return {HANDLERS: renderer.render(HANDLERS, values | own)}

    def changes(self, text: str) -> list[Change]:
        if self._module is None:
            markers = (folder / "__init__.py" for folder in self._path.parents[:2])
            old, content = b"" if self._path.exists() else None, text.encode()
            return [
                *(Change(path, None, b"") for path in markers if not path.exists()),
                Change(self._path, old, content, partial(self._whole_file, content)),
            ]
        if not self._missing:
            return []
        old = self._module.source
        new = old + self._module.addition(text)
        return [Change(self._path, old, new, partial(self._addition, self._module, text))]

    def _whole_file(self, content: bytes, current: bytes) -> bytes:
        if current:
            raise ConflictError(self._path)
        return content

    def _addition(self, read: HandlersModule, text: str, current: bytes) -> bytes:
        """An edit since the file was read is no conflict unless it needs other stubs."""
        with suppress(Findings):
            module = HandlersModule.parse(current, read.path, read.skill_id)
            if (
                module.missing(self._names) == read.missing(self._names)
                and module.stub_module_name() == read.stub_module_name()
            ):
                return module.addition(text)
        raise ConflictError(self._path)
