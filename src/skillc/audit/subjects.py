"""Finds the values that a spec marks with `x-subject`, and gives their pseudonyms."""

import hmac
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from skillc.contract.model import LOCATIONS, Operation, Parameter
from skillc.errors import SkillcError
from skillc.jsonvalue import ABSENT, Json, as_decimal, descendants
from skillc.schema.model import Schema, per_schema
from skillc.schema.patterns import TimeBudget
from skillc.schema.sets import applicable
from skillc.wire.messages import Arguments, Reply

KEY_VARIABLE = "SKILLC_SUBJECT_KEY"

_MIN_KEY_LENGTH = 16
_MAX_DIGITS = 100
_PATTERN_SECONDS = 0.05


class Pseudonyms:
    def __init__(self, key: str) -> None:
        self._key = key.encode(errors="surrogateescape")

    @classmethod
    def configured(cls, environ: Mapping[str, str]) -> "Pseudonyms | None":
        if not (key := environ.get(KEY_VARIABLE, "").strip()):
            return None
        if len(key) < _MIN_KEY_LENGTH:
            raise SkillcError(
                f"{KEY_VARIABLE} must have at least {_MIN_KEY_LENGTH} characters; "
                "`openssl rand -hex 32` makes one"
            )
        return cls(key)

    def of(self, value: str) -> str:
        """Letter case, Unicode form and surrounding space do not make another person."""
        text = unicodedata.normalize("NFKC", value).strip().casefold()
        return hmac.digest(self._key, text.encode(errors="replace"), "sha256").hex()


def arguments_subjects(operation: Operation, arguments: Arguments) -> Iterator[str]:
    for location in LOCATIONS:
        yield from _parameters(operation.parameters_in(location), arguments.at(location))
    body = arguments.body if arguments.form is ABSENT else arguments.form
    yield from subjects_in([media.schema for media in operation.body_content], body)


def reply_subjects(operation: Operation, reply: Reply) -> Iterator[str]:
    if response := operation.response_for(reply.status):
        yield from _parameters(response.headers, reply.headers)
        yield from subjects_in([media.schema for media in response.content], reply.body)


def subjects_in(schemas: Sequence[Schema], value: Json) -> Iterator[str]:
    """The marked values, as text. The value may be invalid, and any branch of a union counts."""
    pending = [(list(filter(has_subjects, schemas)), value)]
    while pending:
        schemas, value = pending.pop()
        if not schemas:
            continue
        parts = applicable(*schemas)
        if True in parts.all(Schema.subject):
            yield from _texts(value)
        elif isinstance(value, dict):
            if True in applicable(*parts.all(Schema.property_names)).all(Schema.subject):
                yield from _texts(list(value))
            rest = parts.all(Schema.unevaluated_properties)
            budget = TimeBudget(_PATTERN_SECONDS)
            for key, member in value.items():
                inner = parts.of_property(str(key), budget) or rest
                pending.append((list(filter(has_subjects, inner)), member))
        elif isinstance(value, list):
            rest = parts.all(Schema.contains, Schema.unevaluated_items)
            for index, item in enumerate(value):
                pending.append((list(filter(has_subjects, parts.of_item(index) + rest)), item))


@per_schema
def has_subjects(schema: Schema) -> bool:
    seen = {schema}
    for part in (pending := [schema]):
        if part.subject is True:
            return True
        inner = {child for _, child in part.children()}.union([part.ref] if part.ref else [])
        pending += inner - seen
        seen |= inner
    return False


def _parameters(declared: Sequence[Parameter], given: Json) -> Iterator[str]:
    for parameter in declared if isinstance(given, dict) else ():
        if parameter.subject or has_subjects(parameter.schema):
            name = parameter.name
            for key, value in given.items():
                if key == name or (
                    parameter.location == "headers" and str(key).lower() == name.lower()
                ):
                    yield from (
                        _texts(value)
                        if parameter.subject
                        else subjects_in([parameter.schema], value)
                    )


def _texts(value: Json) -> Iterator[str]:
    for item in descendants(value):
        if isinstance(item, str | bytes):
            text = item if isinstance(item, str) else item.decode(errors="replace")
            yield from [text] if text.strip() else ()
        elif type(item) in (int, float, Decimal) and abs(as_decimal(item).adjusted()) < _MAX_DIGITS:
            # 42 and 42.0 are the same JSON number.
            text = f"{as_decimal(item):f}"
            yield text.rstrip("0").removesuffix(".") if "." in text else text
