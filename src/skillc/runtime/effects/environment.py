"""Reads a skill's environment variables. It can reach only those that start with its prefix."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from skillc.core.contract.model import Contract
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json, MalformedJsonError, loads
from skillc.core.schema.model import Schema
from skillc.core.schema.sets import conjuncts
from skillc.core.schema.validator import validator_for
from skillc.runtime.db import POSTGRES_SCHEMES, REGISTRY_VARIABLE

_MAX_SECRET_BYTES = 65_536


class Secret:
    """The value of a variable, or of the file that `<variable>_FILE` names."""

    def __init__(self, variable: str, text: str | None, file: str | None) -> None:
        self.variable = variable if file is None else f"{variable}_FILE"
        self._text, self._file, self._is_ambiguous = text, file, bool(text and file)

    def read(self) -> str:
        """A file is read each time, so it can be replaced. Raises SkillcError."""
        if self._is_ambiguous:
            plain = self.variable.removesuffix("_FILE")
            raise SkillcError(f"{plain} and {self.variable} are both set: keep one")
        if self._file is not None:
            try:
                self._text = self._read_file(self._file)
            except SkillcError:
                # While a file is being replaced, it can be missing or empty.
                if self._text is None:
                    raise
        assert self._text is not None
        return self._text

    def _read_file(self, path: str) -> str:
        # The messages leave the path out, since it may be the secret in the wrong variable.
        try:
            with Path(path).open("rb") as file:
                data = file.read(_MAX_SECRET_BYTES + 1)
            text = data.decode("utf-8-sig").strip()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is not UTF-8 text"
            raise SkillcError(f"{self.variable} cannot be read: {reason}") from None
        if not text or len(data) > _MAX_SECRET_BYTES:
            raise SkillcError(
                f"{self.variable} names a file that is {'too large' if text else 'empty'}"
            )
        return text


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
        """Returns None for an empty variable too, as suits URLs and secrets."""
        return (self.get(*words) or "").strip() or None

    def secret(self, *words: str, from_file: bool = True) -> Secret | None:
        text = self.filled(*words)
        file = self.filled(*words[:-1], f"{words[-1]}_file") if from_file else None
        return Secret(self.name(*words), text, file) if text or file else None

    def unused(self, known: Iterable[str]) -> list[str]:
        """The variables that are set and not among these, and so are likely to be misspelled."""
        return sorted(self._values.keys() - set(map(self.name, known)))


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
            source, value = variable, parse_text(schema, text)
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


def parse_text(schema: Schema, text: str) -> Json:
    """Keeps the text if the schema takes it as a string, and otherwise parses it as JSON."""
    types = schema.types
    if types <= {"string"} or validator_for(schema, "request").accepts(text):
        return text
    try:
        value = loads(text)
    except MalformedJsonError:
        return {"true": True, "false": False}.get(text.strip().lower(), text)
    is_whole = isinstance(value, float) and "number" not in types and value.is_integer()
    return int(value) if is_whole else value
