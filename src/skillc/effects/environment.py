"""The variables under one skill's prefix, which are all that it can reach."""

from collections.abc import Mapping

from skillc.contract.model import Contract
from skillc.db import POSTGRES_SCHEMES, REGISTRY_VARIABLE
from skillc.errors import SkillcError
from skillc.jsonvalue import Json, MalformedJsonError, loads
from skillc.schema.model import Schema
from skillc.schema.sets import conjuncts
from skillc.schema.validator import validator_for


class Environment:
    def __init__(self, skill_id: str, environ: Mapping[str, str]) -> None:
        self._prefix = f"SKILL_{skill_id.upper()}__"
        self._values = {k: v for k, v in environ.items() if k.startswith(self._prefix)}
        registry = environ.get(REGISTRY_VARIABLE, "").strip()
        self.has_postgres_registry = registry.startswith(POSTGRES_SCHEMES)

    def name(self, *words: str) -> str:
        return self._prefix + "__".join(words).upper()

    def get(self, *words: str) -> str | None:
        return self._values.get(self.name(*words))

    def filled(self, *words: str) -> str | None:
        """For URLs and secrets, where an empty variable means none."""
        return (self.get(*words) or "").strip() or None

    def unused(self, contract: Contract) -> list[str]:
        """Names that the contract has no use for, which are likely to be misspelled."""
        known = {self.name(setting) for setting in contract.settings} | {self.name("database_url")}
        known |= {
            self.name(upstream, key) for upstream in contract.upstreams for key in ("url", "secret")
        }
        return sorted(self._values.keys() - known)


def read_settings(
    contract: Contract, environment: Environment, given: Mapping[str, Json]
) -> dict[str, Json]:
    """Each setting from `given`, from its variable, or else by default."""
    settings: dict[str, Json] = {}
    problems = [f"there is no setting {name!r}" for name in given if name not in contract.settings]
    for name, schema in contract.settings.items():
        variable, text = environment.name(name), environment.get(name)
        if name in given:
            source, value = f"the setting {name}", given[name]
        elif text is not None:
            source, value = variable, _parsed(schema, text)
        elif is_required(schema):
            problems.append(f"{variable} is not set, and the setting {name} has no default")
            continue
        else:
            source, value = f"the default of {name}", _default(schema)
        issues = validator_for(schema, "request").issues(value, 3)
        problems += (f"{source}{issue.location}: {issue.message}" for issue in issues)
        settings[name] = value
    if problems:
        raise SkillcError("; ".join(problems))
    return settings


def is_required(schema: Schema) -> bool:
    has_default = conjuncts(schema).has(Schema.default)
    return not has_default and not validator_for(schema, "request").accepts(None)


def _default(schema: Schema) -> Json:
    return next(iter(conjuncts(schema).all(Schema.default)), None)


def _parsed(schema: Schema, text: str) -> Json:
    """Text where the schema takes text, and else JSON."""
    types = schema.types
    if types <= {"string"} or validator_for(schema, "request").accepts(text):
        return text
    try:
        value = loads(text)
    except MalformedJsonError:
        return {"true": True, "false": False}.get(text.strip().lower(), text)
    is_whole = isinstance(value, float) and "number" not in types and value.is_integer()
    return int(value) if is_whole else value
