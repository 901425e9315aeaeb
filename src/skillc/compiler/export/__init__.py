"""Builds the files of `skillc export`. Only `write` changes the disk."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skillc.compiler.codegen.rendering import Renderer
from skillc.compiler.export.n8n_node import CREDENTIAL, class_name, declare_node
from skillc.compiler.export.n8n_workflow import workflow
from skillc.compiler.export.skill_md import skill_folder
from skillc.compiler.spec.load import load_spec
from skillc.compiler.spec.model import Spec
from skillc.core.contract.model import Contract
from skillc.core.diagnostics import Diagnostic, DiagnosticError
from skillc.core.jsonvalue import Json, dumps
from skillc.core.project import Project
from skillc.core.tools.providers import Provider, crowding, offer
from skillc.core.tools.tool import offered_tools

_CREDENTIAL_FILE = "credentials/SkillcApi.credentials.js"


@dataclass(frozen=True)
class Export:
    files: dict[str, str]
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())


def load_specs(project: Project, ids: Sequence[str] | None) -> list[Spec]:
    """Reports the errors of every spec, not only of the first."""
    specs, issues = [], []
    for skill_id in project.select(ids):
        try:
            specs.append(load_spec(project, skill_id))
        except DiagnosticError as findings:
            issues += findings.diagnostics
    if issues:
        raise DiagnosticError(issues)
    return specs


def tool_definitions(specs: Sequence[Spec], provider: Provider, strict: bool) -> Export:
    tools = [(spec, tool) for spec in specs for tool in offered_tools(spec.contract)]
    offers = offer([tool.signature for _, tool in tools], provider, strict)
    diagnostics = [
        spec.diagnostic(
            "tool-not-strict",
            f"{tool.operation.operation_id or tool.operation.name} cannot be a strict tool: "
            f"{offers[tool.name].shortfall}",
            tool.operation.pointer,
            severity="warning",
            hint=f"{tool.name} is exported without the strict flag; its calls are still validated",
        )
        for spec, tool in tools
        if offers[tool.name].shortfall
    ]
    if crowded := crowding(provider, len(tools)):
        hint = "export fewer skills, or choose among the tools for each request"
        diagnostics.append(Diagnostic("too-many-tools", crowded, severity="warning", hint=hint))
    text = dumps([offer.definition for offer in offers.values()], indent=2) + "\n"
    return Export({"tools.strict.json" if strict else "tools.json": text}, diagnostics)


def skill_folders(specs: Sequence[Spec], renderer: Renderer) -> Export:
    export = Export({})
    for spec in specs:
        if offered_tools(spec.contract):
            export.files.update(skill_folder(spec.contract, renderer))
        else:
            message = f"{spec.contract.skill_id} offers no operation to a model, and gets no folder"
            export.diagnostics.append(spec.diagnostic("no-tools", message, "", severity="note"))
    return export


def n8n_package(specs: Sequence[Spec], renderer: Renderer, url: str) -> Export:
    return Export(package([spec.contract for spec in specs], renderer, url))


def package(contracts: Sequence[Contract], renderer: Renderer, url: str) -> dict[str, str]:
    nodes, workflows = {}, {}
    for contract in contracts:
        name = class_name(contract.skill_id)
        description, plans = declare_node(contract)
        nodes[f"nodes/{contract.skill_id}/{name}.node.js"] = renderer.render(
            "export/n8n/node.js",
            {"name": name, "description": dumps(description, indent=2), "plans": dumps(plans)},
        )
        workflows[f"workflows/{contract.skill_id}.json"] = _file(workflow(contract, url))
    manifest = {
        "name": "n8n-nodes-skillc",
        "version": "1.0.0",
        "description": "Nodes that call skills through a skillc gateway",
        "keywords": ["n8n-community-node-package"],
        "type": "commonjs",
        "files": ["credentials", "lib", "nodes"],
        "n8n": {"n8nNodesApiVersion": 1, "credentials": [_CREDENTIAL_FILE], "nodes": list(nodes)},
    }
    return {
        "package.json": _file(manifest),
        "lib/skillc.js": renderer.render("export/n8n/skillc.js", {}),
        _CREDENTIAL_FILE: renderer.render(
            "export/n8n/credential.js", {"name": dumps(CREDENTIAL), "url": dumps(url)}
        ),
        **nodes,
        **workflows,
    }


def _file(value: Json) -> str:
    return dumps(value, indent=2) + "\n"
