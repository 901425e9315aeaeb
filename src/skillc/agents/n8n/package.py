"""The files of the n8n export."""

from collections.abc import Sequence

from skillc.agents.n8n.node import CREDENTIAL, class_name, declare_node
from skillc.agents.n8n.workflow import workflow
from skillc.contract.model import Contract
from skillc.emit.rendering import Renderer
from skillc.jsonvalue import Json, dumps

_CREDENTIAL_FILE = "credentials/SkillcApi.credentials.js"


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
