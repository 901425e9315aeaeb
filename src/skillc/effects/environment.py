"""The variables under one skill's prefix, which are all that it can reach."""

from collections.abc import Mapping

from skillc.contract.model import Contract
from skillc.errors import SkillcError
from skillc.jsonvalue import Json, MalformedJsonError, loads
from skillc.schema.model import Schema

POSTGRES_SCHEMES = ("postgresql://", "postgres://")
SQLITE_SCHEME = "sqlite:///"
REGISTRY_VARIABLE = "SKILLC_DATABASE_URL"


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
        known = {self.name(each) for each in contract.settings} | {self.name("database_url")}
        known |= {self.name(each, key) for each in contract.upstreams for key in ("url", "secret")}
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
            source, value = variable, _parsed(contract, schema, text)
        elif is_required(contract, schema):
            problems.append(f"{variable} is not set, and the setting {name} has no default")
            continue
        else:
            source, value = f"the default of {name}", contract.schemas.annotation(schema, "default")
        issues = contract.judge.validator(schema, "request").issues(value, 3)
        problems += (f"{source}{issue.location}: {issue.message}" for issue in issues)
        settings[name] = value
    if problems:
        raise SkillcError("; ".join(problems))
    return settings


def is_required(contract: Contract, schema: Schema) -> bool:
    has_default = any("default" in part for part in contract.schemas.conjuncts(schema))
    return not has_default and not contract.judge.validator(schema, "request").accepts(None)


def _parsed(contract: Contract, schema: Schema, text: str) -> Json:
    """Text where the schema takes text, and else JSON."""
    types = contract.schemas.types(schema)
    if types <= {"string"} or contract.judge.validator(schema, "request").accepts(text):
        return text
    try:
        value = loads(text)
    except MalformedJsonError:
        return {"true": True, "false": False}.get(text.strip().lower(), text)
    is_whole = isinstance(value, float) and "number" not in types and value.is_integer()
    return int(value) if is_whole else value
