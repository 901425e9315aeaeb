"""The specs and projects that are measured."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import yaml

from benchmarks.peers import BIN

HERE = Path(__file__).parent
BASELINES = HERE / "baselines"


@dataclass(frozen=True)
class Case:
    """A POST with invoice lines. Its folder has the spec, the handler and a request."""

    name: str
    path: str
    baseline: str
    """The module with the same route by hand."""

    def spec(self) -> str:
        if self.name != "create_invoice":
            return (HERE / self.name / "openapi.yaml").read_text(encoding="utf-8")
        shipped = yaml.safe_load((HERE.parent / "specs/create_invoice/openapi.yaml").read_bytes())
        post = shipped["paths"][self.path]["post"]
        post = {key: value for key, value in post.items() if not key.startswith("x-")}
        post["responses"]["201"].pop("links")
        for name in ("NewInvoice", "Invoice"):
            shipped["components"]["schemas"][name]["properties"]["lines"]["maxItems"] = 1000
        without_effects = {"x-skill": {"types": "rich"}, "paths": {self.path: {"post": post}}}
        return json.dumps(shipped | without_effects)

    def request(self, lines: int) -> dict[str, Any]:
        body: dict[str, Any] = json.loads((HERE / self.name / "request.json").read_bytes())
        return body | {"lines": list(islice(cycle(body["lines"]), lines))}

    def write_handlers(self, root: Path, skill_ids: Iterable[str], effects: str = "") -> None:
        template = (HERE / self.name / "handlers.py.txt").read_text()
        for skill_id in skill_ids:
            path = root / "src" / "skills" / skill_id / "handlers.py"
            path.parent.mkdir(parents=True)
            path.write_text(template.format(skill_id=skill_id, effects=effects))


INVOICE = Case("invoice", "/tenants/acme/invoices", "plain_fastapi")
CASES = (
    INVOICE,
    Case("create_invoice", "/invoices", "create_invoice_fastapi"),
    Case("unions", "/invoices", "unions_fastapi"),
)


def write_project(root: Path, specs: dict[str, str]) -> Path:
    for skill_id, text in specs.items():
        (root / "specs" / skill_id).mkdir(parents=True)
        (root / "specs" / skill_id / "openapi.yaml").write_text(text, encoding="utf-8")
    (root / "pyproject.toml").write_text("[tool.skillc]\nstrict = false\n")
    return root


def generate(root: Path) -> None:
    subprocess.run([BIN / "skillc", "generate"], cwd=root, check=True, stdout=subprocess.DEVNULL)


def large_spec(size: int) -> str:
    """As many operations as schemas; each schema has ten properties, two of them references."""

    def reference(index: int) -> dict[str, str]:
        return {"$ref": f"#/components/schemas/Record{index}"}

    def schema(index: int) -> dict[str, object]:
        properties = {
            "id": {"type": "string", "format": "uuid"},
            "displayName": {"type": "string", "minLength": 1, "maxLength": 100 + index},
            "code": {"type": "string", "pattern": "^[A-Z]{2}[0-9]+$", "maxLength": 12},
            "count": {"type": "integer", "minimum": 0, "maximum": 1000},
            "price": {"type": "number", "minimum": 0, "maximum": 1000, "multipleOf": 0.01},
            "state": {"type": "string", "enum": ["open", "closed", f"state{index}"]},
            "createdAt": {"type": "string", "format": "date-time"},
            "note": {"type": ["string", "null"], "maxLength": 500},
            "parent": reference(index // 2),
            "related": {"type": "array", "maxItems": 10, "items": reference(index // 3)},
        }
        closed = {"additionalProperties": False, "required": ["id", "displayName", "state"]}
        return {"type": "object", **closed, "properties": properties}

    def operation(index: int) -> dict[str, object]:
        content = {"application/json": {"schema": reference(index)}}
        identifier = {"type": "string", "format": "uuid"}
        return {
            "operationId": f"putRecord{index}",
            "description": f"Stores a record of kind {index} and returns it as stored.",
            "parameters": [
                {"name": "id", "in": "path", "required": True, "schema": identifier},
                {"name": "dryRun", "in": "query", "schema": {"type": "boolean"}},
            ],
            "requestBody": {"required": True, "content": content},
            "responses": {"200": {"description": "The record.", "content": content}},
        }

    document = {
        "openapi": "3.1.0",
        "info": {"title": "Records", "version": "1"},
        "paths": {f"/records{n}/{{id}}": {"put": operation(n)} for n in range(size)},
        "components": {"schemas": {f"Record{n}": schema(n) for n in range(size)}},
    }
    return yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False)
