"""The part of a contract that servers give to callers: what they need to call the skill."""

from copy import deepcopy
from typing import Any
from weakref import WeakKeyDictionary

from skillc.core.contract.grammar import PRIVACY_MARKS, add_components, walk
from skillc.core.contract.model import ADDED_MARK, AUTHORED_MARK, Contract
from skillc.core.contract.reader import read_contract
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import KEYWORDS

_SKILL_KEYS = ("id", "version", "types", "strict", "limits", "query_credentials")
_EXTENSIONS = frozenset(
    {"x-timeout", "x-agent", "x-writes", "x-destructive", "x-rate-limit", "x-idempotent"}
    | {*PRIVACY_MARKS, ADDED_MARK, AUTHORED_MARK}
)
_SCHEMA_KEYS = KEYWORDS.keys() - {"$comment"}
# These objects can have extensions too, but `walk` does not visit them.
_MINOR_OBJECTS = ("contact", "license", "tags", "externalDocs", "xml", "discriminator", "server")

_contracts: WeakKeyDictionary[Contract, Contract] = WeakKeyDictionary()


def public_contract(contract: Contract) -> Contract:
    """Has no database, upstreams, settings or waivers, and no components that only those use."""
    if contract not in _contracts:
        _contracts[contract] = read_contract(_public_document(contract.document))
    return _contracts[contract]


def _public_document(source: Json) -> Json:
    schemes = source["components"].get("securitySchemes", {})
    public = deepcopy(source | {"x-skill": {}, "components": {"securitySchemes": schemes}})
    add_components(public, source, with_subtypes=True)
    for site in walk(public):
        _drop_private_keys(site.node, is_schema=site.kind == "schema")
    skill = source["x-skill"]
    public["x-skill"] = {key: skill[key] for key in _SKILL_KEYS if key in skill}
    # `fuzz --url` must know which checks do not apply, but not the author's reasons.
    if skipped := skill.get("fuzz", {}).get("skip_checks"):
        public["x-skill"]["fuzz"] = {"skip_checks": dict.fromkeys(skipped, "It does not apply.")}
    return public


def _drop_private_keys(node: dict[str, Any], *, is_schema: bool = False) -> None:
    for key, value in list(node.items()):
        is_standard = key in _SCHEMA_KEYS if is_schema else not key.startswith("x-")
        if not is_standard and key not in _EXTENSIONS:
            del node[key]
        elif key in _MINOR_OBJECTS:
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    _drop_private_keys(inner)
