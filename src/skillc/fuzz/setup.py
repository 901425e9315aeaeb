"""The document and the settings that Schemathesis gets."""

import json

import schemathesis
from schemathesis.schemas import BaseSchema

from skillc.fuzz.tally import Tally
from skillc.fuzz.target import Target
from skillc.jsonvalue import Json, dumps, lookup, split_pointer

_STATEFUL_STEPS = 6
_FETCHED = ("externalValue", "operationRef", "$ref")


def schema_for(tally: Tally) -> BaseSchema:
    target, options = tally.target, tally.options
    checks = {name: {"enabled": False} for name in _checks_that_do_not_apply(target)}
    stateful: dict[str, Json] = {"max-steps": _STATEFUL_STEPS}
    if target.stateless_because:
        stateful["inference"] = {"algorithms": []}  # Only the spec's own links are followed.
    settings = {
        "seed": options.seed,
        "workers": 1,
        "base-url": target.base_url.replace("${", "$${"),
        "headers": target.headers,
        "request-timeout": target.timeout,
        "max-redirects": 0,
        "continue-on-failure": True,
        "suppress-health-check": ["all"],
        "auth": {"auto-signup": False},
        "checks": checks,
        # What an earlier run left behind would change what a seed sends.
        "cache": {"enabled": False},
        "generation": {
            "mode": "all",
            "max-examples": options.examples,
            "database": "none",
            "with-security-parameters": False,
        },
        "phases": {
            "stateful": stateful,
            # A method that one path lacks could be a writing operation of another.
            "coverage": {} if target.may_write else {"unexpected-methods": ["trace"]},
        },
    }
    config = schemathesis.Config.from_dict(settings)
    schema = schemathesis.openapi.from_dict(_document(target), config=config)
    return schema.include(name=[tally.reports[each].label for each in tally.operations])


def _checks_that_do_not_apply(target: Target) -> list[str]:
    names = list(target.skipped_checks)
    if not target.needs_credentials:
        # A development server lets everyone in, by design.
        names.append("ignored_auth")
    if target.stateless_because:
        # What was created is not kept, and what was deleted is still there.
        names += ["use_after_free", "ensure_resource_availability"]
    return names


def _document(target: Target) -> Json:
    """Fuzzing may reach nothing but its target, so whatever names another host is removed."""
    document = json.loads(dumps(target.contract.document), object_hook=_without_remote_parts)
    for key in ("x-skill", "webhooks", "servers"):
        document.pop(key, None)
    for operation in target.contract.operations.values():
        steps = split_pointer(operation.pointer)
        for owner in (lookup(document, steps), lookup(document, steps[:-1])):
            owner.pop("servers", None)
    return document


def _without_remote_parts(node: dict[str, Json]) -> dict[str, Json]:
    def is_remote(part: Json) -> bool:
        places = (part.get(key) for key in _FETCHED) if isinstance(part, dict) else ()
        return any(isinstance(each, str) and not each.startswith("#") for each in places)

    return {key: part for key, part in node.items() if not is_remote(part)}
