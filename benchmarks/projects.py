"""The specs and projects that are measured."""

import json
from collections.abc import Iterable
from pathlib import Path

import yaml

INVOICE = Path(__file__).parent / "invoice"


def write_project(root: Path, specs: dict[str, str]) -> Path:
    for skill_id, text in specs.items():
        (root / "specs" / skill_id).mkdir(parents=True)
        (root / "specs" / skill_id / "openapi.yaml").write_text(text, encoding="utf-8")
    (root / "pyproject.toml").write_text("[tool.skillc]\nstrict = false\n")
    return root


def invoice_spec() -> str:
    return (INVOICE / "openapi.yaml").read_text(encoding="utf-8")


def write_invoice_handlers(root: Path, skill_ids: Iterable[str], wait: float = 0) -> None:
    for skill_id in skill_ids:
        text = (INVOICE / "handlers.py.txt").read_text().format(skill_id=skill_id, wait=wait)
        (root / "src" / "skills" / skill_id).mkdir(parents=True)
        (root / "src" / "skills" / skill_id / "handlers.py").write_text(text)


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
