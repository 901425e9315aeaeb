"""What the migration template prints: one registry row."""

import json
import re
from dataclasses import dataclass

from skillc.contract.model import Contract
from skillc.jsonvalue import dumps
from skillc.registry.connection import storable_json

_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")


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
        lambda run: json.dumps(run[0])[1:-1], storable_json(dumps(contract.document))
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
