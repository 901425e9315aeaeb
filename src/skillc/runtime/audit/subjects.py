"""Finds the values that a spec marks with `x-subject`, and gives their pseudonyms."""

import hmac
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import overload

from skillc.core.contract.model import LOCATIONS, Operation, Parameter
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import ABSENT, Json, as_decimal, descendants
from skillc.core.schema.model import Schema, per_schema
from skillc.core.schema.patterns import TimeBudget
from skillc.core.schema.sets import applicable
from skillc.core.wire.messages import Arguments, Reply

KEY_VARIABLE = "SKILLC_SUBJECT_KEY"
MAX_LINKS = 10_000
OVERFLOW = "overflow"
"""The one pseudonym for all people of a call beyond the first MAX_LINKS."""

_MIN_KEY_LENGTH = 16
_MAX_DIGITS = 100
_PATTERN_SECONDS = 0.05


class Pseudonyms:
    def __init__(self, key: str, *, is_stored: bool = False) -> None:
        self._key = key.encode(errors="surrogateescape")
        self.is_stored = is_stored
        """Whether skillc made the key, because none was configured."""
        self.id = self.of("")[:8]
        """Identifies the key. It comes from empty text, which is never a subject."""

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
        return self.of_normalized(_normalized(value))

    def of_normalized(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(errors="replace"), "sha256").hex()


def _normalized(value: str) -> str:
    """Ignores letter case, Unicode form and surrounding space, so a person has one pseudonym."""
    return unicodedata.normalize("NFKC", value).strip().casefold()


class Subjects(Sequence[str]):
    """The pseudonyms of one call. Each is computed when it is read.

    The log reads a few at a time, so thousands of them do not hold up the event loop.
    """

    def __init__(self, pseudonyms: Pseudonyms) -> None:
        self._pseudonyms = pseudonyms
        self._values: list[str | None] = []
        self._known: set[str] = set()

    def extend(self, values: Iterable[str]) -> None:
        if len(self) <= MAX_LINKS:
            new = [one for one in dict.fromkeys(map(_normalized, values)) if one not in self._known]
            self._values += new
            if len(self) > MAX_LINKS:
                self._values[MAX_LINKS:] = [None]
            else:
                self._known.update(new)

    def __len__(self) -> int:
        return len(self._values)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        value = self._values[index]
        return OVERFLOW if value is None else self._pseudonyms.of_normalized(value)


def arguments_subjects(operation: Operation, arguments: Arguments) -> Iterator[str]:
    for location in LOCATIONS:
        yield from _parameters(operation.parameters_in(location), arguments.at(location))
    body = arguments.body if arguments.form is ABSENT else arguments.form
    yield from subjects_in([media.schema for media in operation.body_content], body)


def reply_subjects(operation: Operation, reply: Reply) -> Iterator[str]:
    if response := operation.response_for(reply.status):
        yield from _parameters(response.headers, reply.headers)
        yield from subjects_in([media.schema for media in response.content], reply.body)


def subjects_in(schemas: Sequence[Schema], *given: Json) -> Iterator[str]:
    """The marked values, as text. A value may be invalid, and any branch of a union counts."""
    # The values that share their schemas, such as one column of many rows, are handled together.
    pending = [(schemas, list(given))]
    while pending:
        schemas, values = pending.pop()
        if not (values and (schemas := list(filter(has_subjects, schemas)))):
            continue
        parts = applicable(*schemas)
        if True in parts.all(Schema.subject):
            yield from _texts(values)
            continue
        members: defaultdict[str, list[Json]] = defaultdict(list)
        for one in values:
            for key, member in one.items() if isinstance(one, dict) else ():
                members[key].append(member)
        if True in applicable(*parts.all(Schema.property_names)).all(Schema.subject):
            yield from _texts(list(members))
        rest, budget = parts.all(Schema.unevaluated_properties), TimeBudget(_PATTERN_SECONDS)
        for key, inner in members.items():
            pending.append((parts.of_property(str(key), budget) or rest, inner))
        arrays = [one for one in values if isinstance(one, list)]
        rest = parts.all(Schema.contains, Schema.unevaluated_items)
        for index in range(parts.prefix_length + 1):
            end = index + 1 if index < parts.prefix_length else None
            items = [item for array in arrays for item in array[index:end]]
            pending.append((parts.of_item(index) + rest, items))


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
