"""Builds the text of a skill's generated files from its spec, without writing them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from skillc.compiler.codegen.clients import ClientView, project_contract
from skillc.compiler.codegen.hints import Hints
from skillc.compiler.codegen.literals import docstring
from skillc.compiler.codegen.models_view import ModelsView, class_names
from skillc.compiler.codegen.names_file import RecordedNames
from skillc.compiler.codegen.operations_view import OperationView, operation_view
from skillc.compiler.codegen.renames import renamed_handlers, route
from skillc.compiler.codegen.rendering import Renderer, tidied
from skillc.compiler.codegen.stub_view import stub_docstring
from skillc.compiler.codegen.stubs import HandlersModule
from skillc.compiler.codegen.wrappers_view import endpoint_views, wrapper_views
from skillc.compiler.codegen.writer import (
    HANDLERS,
    NAMES,
    ROW,
    SHARED_FILES,
    ConflictError,
    FileUpdate,
    header,
    is_marked,
)
from skillc.compiler.spec.code_hash import code_hash, handler_files, sources_json
from skillc.compiler.spec.model import Spec
from skillc.core.contract.model import Contract
from skillc.core.diagnostics import Diagnostic, DiagnosticError, Location
from skillc.core.formats.code_hash import SOURCES
from skillc.core.formats.registry import registry_sql, storable_json
from skillc.core.jsonvalue import dumps
from skillc.core.project import Project

_MODULES = ("models.py", "operations.py", "wrappers.py", "routes.py")
_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")
_RUFF_SETTINGS = """\
# Generated code is the same in every project, so it cannot follow a project's own style.
target-version = "py311"
src = []
"""


@dataclass(frozen=True)
class Build:
    generated: dict[str, str]
    """The files of generated/<id>/, by name."""
    handlers: list[FileUpdate]
    """The updates for handler files that are new or gain stubs."""
    diagnostics: list[Diagnostic]


def build_skill(project: Project, spec: Spec) -> dict[str, str]:
    return build(project, spec).generated


def build(project: Project, spec: Spec) -> Build:
    contract = spec.contract
    skill_id = contract.skill_id
    signatures = project_contract(contract)
    definitions = signatures.definitions
    earlier = RecordedNames.read(project.generated / skill_id)
    names, recorded = class_names(spec, definitions, earlier.classes)
    hints = Hints({one.label: names[one.same_as or key] for key, one in definitions.items()})
    operations = [operation_view(operation, hints) for operation in signatures.operations]
    clients = {kind: client.view(hints) for kind, client in signatures.clients.items()}
    values = {
        "contract": contract,
        "skill_id": skill_id,
        "models": ModelsView(definitions, names, hints),
        "operations": operations,
        "wrappers": wrapper_views(signatures.operations, hints),
        "endpoints": endpoint_views(contract.operations.values()),
        "clients": [client for client in clients.values() if client.methods or client.apis],
        # A project's own operations template may read these three.
        "queries": clients["query"].methods,
        "upstreams": clients["upstream"].apis,
        "skills": clients["skill"].apis,
        "settings": signatures.settings and hints.of(signatures.settings, module="models"),
    }
    renderer = Renderer(project)
    stubs = _Stubs(project, contract, operations, earlier.former_handlers)
    modules = {name: header("#") + renderer.render(name, values) for name in _MODULES}
    modules = tidied(modules | stubs.render(renderer, values, clients))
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
        NAMES: RecordedNames(recorded, stubs.former_handlers).as_text(),
        SOURCES: sources_json(project, spec),
        ROW: header("--")
        + f"-- code_hash: {digest}\n"
        + renderer.render(ROW, values | {"row": row_view(contract, digest)}),
    }
    return Build(generated, handlers, stubs.findings)


class _Stubs:
    def __init__(
        self,
        project: Project,
        contract: Contract,
        operations: list[OperationView],
        former_handlers: Mapping[str, str],
    ) -> None:
        skill_id = contract.skill_id
        # An entry stays after the handler is renamed, or that edit would change names.json.
        routes = set(map(route, contract.operations.values()))
        self.former_handlers = {key: old for key, old in former_handlers.items() if key in routes}
        self._path = project.handlers / skill_id / HANDLERS
        self._contract = contract
        self._module = None
        self._missing = operations
        self._names = [operation.name for operation in operations]
        self.findings: list[Diagnostic] = []
        if (package := self._path.with_suffix("") / "__init__.py").exists():
            message = f"this package would hide {HANDLERS}, where the handlers belong"
            hint = f"give it another name, and import its handlers in {HANDLERS}"
            place = Location(project.relative(package))
            raise DiagnosticError(
                [Diagnostic("handler-package", message, place, hint=hint, skill=skill_id)]
            )
        if self._path.exists() and (source := self._path.read_bytes()):
            self._module = HandlersModule.parse(source, project.relative(self._path), skill_id)
            missing = set(self._module.missing(self._names))
            last = project.generated / skill_id / "openapi.json"
            defined = self._module.defined()
            renamed = renamed_handlers(contract, missing, defined, former_handlers, last)
            for new in sorted(renamed):
                self.former_handlers[route(contract.operations[new])] = renamed[new]
                missing.remove(new)
            self._missing = [operation for operation in operations if operation.name in missing]
            self.findings += self._module.findings(set(self._names), renamed)

    def render(
        self, renderer: Renderer, values: dict[str, object], clients: Mapping[str, ClientView]
    ) -> dict[str, str]:
        if self._module and not self._missing:
            return {}
        module = self._module.stub_module_name() if self._module else "operations"
        own = {"operations": self._missing, "module": module, "is_new": self._module is None}
        own["docstrings"] = {
            one.name: stub_docstring(self._contract, one, clients, module) for one in self._missing
        }
        return {HANDLERS: renderer.render(HANDLERS, values | own)}

    def changes(self, text: str) -> list[FileUpdate]:
        if self._module is None:
            markers = (folder / "__init__.py" for folder in self._path.parents[:2])
            old, content = b"" if self._path.exists() else None, text.encode()
            return [
                *(FileUpdate(path, None, b"") for path in markers if not path.exists()),
                FileUpdate(self._path, old, content, partial(self._whole_file, content)),
            ]
        if not self._missing:
            return []
        old = self._module.source
        new = old + self._module.addition(text)
        return [FileUpdate(self._path, old, new, partial(self._addition, self._module, text))]

    def _whole_file(self, content: bytes, current: bytes) -> bytes:
        if current:
            raise ConflictError(self._path)
        return content

    def _addition(self, read: HandlersModule, text: str, current: bytes) -> bytes:
        """If the file was edited meanwhile, the stubs are appended as long as they still fit."""
        with suppress(DiagnosticError):
            module = HandlersModule.parse(current, read.path, read.skill_id)
            if (
                module.missing(self._names) == read.missing(self._names)
                and module.stub_module_name() == read.stub_module_name()
            ):
                return module.addition(text)
        raise ConflictError(self._path)


@dataclass(frozen=True)
class RowView:
    skill_id: str
    version: int
    code_hash: str
    schema: str
    """A dollar-quoted literal."""
    block_quote: str


def row_view(contract: Contract, code_hash: str) -> RowView:
    # In ASCII the file means the same under every client encoding.
    text = _NOT_ASCII.sub(
        lambda run: json.dumps(run[0])[1:-1], storable_json(dumps(contract.document, indent=2))
    )
    quote = _unused_quote("contract", text)
    return RowView(
        skill_id=contract.skill_id,
        version=contract.version,
        code_hash=code_hash,
        schema=quote + text + quote,
        block_quote=_unused_quote("skillc", text),
    )


def _unused_quote(tag: str, text: str) -> str:
    while f"${tag}$" in text:
        tag += "_"
    return f"${tag}$"


def shared_files(project: Project) -> dict[Path, bytes | None]:
    registry, package, ruff = (project.generated / name for name in SHARED_FILES)
    tables = Renderer(project).render(registry.name, {"statements": registry_sql().rstrip()})
    files: dict[Path, bytes | None] = {registry: (header("--") + tables).encode()}
    for path, text in ((package, ""), (ruff, _RUFF_SETTINGS)):
        if is_marked(path) or not path.exists():
            files[path] = (header("#") + text).encode()
    return files
