"""The invoice POST on Connexion, with requests and responses validated."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

import yaml
from connexion import AsyncApp
from connexion.resolver import Resolver


def as_3_0(node: Any) -> Any:
    """Connexion reads only OpenAPI 3.0, which has no `dependentRequired`."""
    if isinstance(node, list):
        return [as_3_0(item) for item in node]
    if not isinstance(node, dict):
        return node
    older = {key: as_3_0(value) for key, value in node.items() if key != "dependentRequired"}
    if "const" in older:
        older["enum"] = [older.pop("const")]
    if isinstance(older.get("type"), list):
        older |= {"type": older["type"][0], "nullable": True}
    return older


async def create_invoice(tenant_id: str, body: dict[str, Any]) -> tuple[Any, int, dict[str, str]]:
    invoice = {
        "id": str(uuid4()),
        "status": "draft",
        "currency": body["currency"],
        "total": sum(line["quantity"] * line["unit_price"] for line in body["lines"]),
        "created_at": datetime.now(UTC).isoformat(),
        "note": body["note"],
    }
    return invoice, 201, {"Content-Type": "application/json"}


spec = yaml.safe_load((Path(__file__).parents[1] / "invoice" / "openapi.yaml").read_bytes())
app = AsyncApp(__name__)
app.add_api(
    as_3_0(spec) | {"openapi": "3.0.3"},
    resolver=Resolver(lambda _: create_invoice),
    validate_responses=True,
)
