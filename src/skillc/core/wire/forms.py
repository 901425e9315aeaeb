"""Converts between a form's parts and a value that its schema can validate.

That value is a dict of plain JSON values, in which a member or a member's items may be Files.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import filterfalse
from urllib.parse import quote

from skillc.core.contract.model import Limits, Media
from skillc.core.jsonvalue import ABSENT, Json, MalformedJsonError
from skillc.core.schema.issues import ValidationIssue
from skillc.core.schema.model import JsonPath, Schema
from skillc.core.schema.patterns import compile_pattern
from skillc.core.schema.sets import applicable, conjuncts
from skillc.core.schema.validator import Validator, validator_for
from skillc.core.schema.views import Direction
from skillc.core.wire.decoding import StyleDecoder, decode_text
from skillc.core.wire.fields import FormField
from skillc.core.wire.messages import File, StyleError
from skillc.core.wire.parts import Part, too_many_parts


class Form:
    def __init__(self, media: Media) -> None:
        self._media = media
        self._certain, self._possible = conjuncts(media.schema), applicable(media.schema)
        self._others: dict[tuple[Schema, ...], FormField] = {}
        self._decoders: dict[tuple[str, Direction, Limits], StyleDecoder] = {}

    @cached_property
    def fields(self) -> dict[str, FormField]:
        """The fields that the schema names."""
        fields = {}
        for name, possible in self._possible.properties.items():
            certain = self._certain.properties.get(name)
            source = {"allOf": certain} if certain else {"anyOf": possible}
            schema = possible[0] if len(possible) == 1 else self._compile(source)
            fields[name] = FormField(name, schema, self._media.encoding.get(name, {}))
        return fields

    def field(self, name: str) -> FormField:
        if name in self.fields:
            return self.fields[name]
        patterns = (pattern for part in self._possible for pattern in part.pattern_properties)
        matched = [pattern for pattern in patterns if _matcher(pattern)(name)]
        schemas = tuple(self._possible.of_matched(name, matched))
        if schemas not in self._others:
            schema = self._compile({"anyOf": list(schemas)} if schemas else True)
            self._others[schemas] = FormField("", schema, {})
        return self._others[schemas]

    def read(self, parts: Sequence[Part], direction: Direction, limits: Limits) -> dict[str, Json]:
        """An unreadable field gets a StyleError as its value, which `issues` then reports."""
        by_name: dict[str, list[Part]] = {}
        for part in filterfalse(self._is_left_empty, parts):
            by_name.setdefault(part.name, []).append(part)
        values: dict[str, Json] = {}
        styled = list(self._styled(by_name, direction, limits))
        taken = {key for _, keys in styled for key in keys}
        plain = [(name, [name]) for name in by_name if name not in taken]
        for index, (name, keys) in enumerate([*styled, *plain]):
            try:
                if index >= len(styled):
                    value = self.field(name).read(by_name[name], direction, limits)
                else:
                    if self.fields[name].delimiters_in(by_name.get(name, ())) >= limits.parts:
                        raise too_many_parts(limits.parts)
                    pairs = {key: list(map(_escaped, by_name[key])) for key in keys}
                    value = self._decoder(name, direction, limits).from_pairs(pairs, lambda _: True)
            except StyleError as error:
                value = error
            except MalformedJsonError as error:
                value = StyleError(f"must be JSON: {error}")
            except UnicodeError:
                value = StyleError("must be text in UTF-8")
            if value is not ABSENT:
                values[name] = value
        return values

    def write(self, value: dict[str, Json]) -> Iterator[Part]:
        """A form cannot express null, so an optional field that is null is left out."""
        for name, member in self.with_files(value).items():
            if member is not None or name in self._certain.required:
                yield from self.field(name).write(name, member)

    def with_files(self, value: dict[str, Json]) -> dict[str, Json]:
        """Text where the schema wants a file becomes that file's content."""

        def as_file(field: FormField, item: Json) -> Json:
            return File(item.encode(), None, field.file_type) if field.is_content(item) else item

        return self.map_items(value, as_file)

    def map_items(
        self, value: dict[str, Json], change: Callable[[FormField, Json], Json]
    ) -> dict[str, Json]:
        """Applies `change` to each member, or to each item of a member that is a list."""
        changed = {}
        for name, member in value.items():
            own = partial(change, self.field(name))
            changed[name] = list(map(own, member)) if isinstance(member, list) else own(member)
        return changed

    def issues(
        self, value: dict[str, Json], direction: Direction, limits: Limits
    ) -> list[ValidationIssue]:
        """The validator sees a file as a string with one character for each byte."""
        found, settled, files = [], set(), set()
        value = self.with_files(value)
        for name, member in value.items():
            field, items = self.field(name), member if isinstance(member, list) else [member]
            own = [item for item in items if isinstance(item, File)]
            if isinstance(member, StyleError):
                found.append(ValidationIssue((name,), "style", str(member)))
            elif issue := next(filter(None, (_file_issue(field, file) for file in own)), None):
                found.append(issue.below(name))
            elif not (own and field.is_opaque):
                files |= {name} if own else set()
                continue
            settled.add(name)
        plain = self.map_items(value, lambda _, item: _as_plain(item))
        for issue in validator_for(self._media.schema, direction).issues(plain, limits.errors):
            name = str(issue.path[0]) if issue.path else ""
            if name in files and issue.rule in ("minLength", "maxLength"):
                found.append(replace(issue, message=issue.message.replace("character", "byte")))
            elif not issue.path or name not in settled:
                found.append(issue)
        return found

    def _is_left_empty(self, part: Part) -> bool:
        """Swagger UI sends empty text for an optional file that was not chosen."""
        if part.content or part.media_type or part.filename is not None:
            return False
        return part.name not in self._certain.required and self.field(part.name).is_content("")

    def _styled(
        self, by_name: dict[str, list[Part]], direction: Direction, limits: Limits
    ) -> Iterator[tuple[str, list[str]]]:
        """Yields each field that was sent like a query parameter, and the names of its parts."""
        free = [key for key in by_name if key not in self.fields]
        deep_first = sorted(self.fields.items(), key=lambda item: item[1].parameter.style == "form")
        for name, field in deep_first:
            parameter, reader = field.parameter, field.reader(direction, limits)
            if field.has_files:
                continue
            keys = []
            if parameter.style == "deepObject":
                keys = [key for key in free if key.startswith(name + "[")]
            elif parameter.explode and name not in by_name and reader.wants("object"):
                # OpenAPI 3.0 makes this style the default, and 3.1 makes it JSON. Accept both.
                takes_any = field.has_style and reader.takes_any_key
                keys = [key for key in free if takes_any or key in reader.members]
            if taken := set(keys):
                free = [key for key in free if key not in taken]
            if keys or (field.has_style and name in by_name):
                yield name, keys + [name] * (name in by_name)

    def _decoder(self, name: str, direction: Direction, limits: Limits) -> StyleDecoder:
        if (key := (name, direction, limits)) not in self._decoders:
            self._decoders[key] = StyleDecoder(self.fields[name].parameter, direction, limits)
        return self._decoders[key]

    def _compile(self, source: Json) -> Schema:
        return self._media.schema.schemas.compile(source)


def without_files(body: Json) -> Json:
    """Replaces each file by its name and media type, for checks that know only JSON."""
    if not isinstance(body, dict):
        return body

    def named(item: Json) -> Json:
        return [item.filename, item.media_type] if isinstance(item, File) else item

    return {
        name: list(map(named, member)) if isinstance(member, list) else named(member)
        for name, member in body.items()
    }


def files_in(body: Json) -> Iterator[tuple[JsonPath, File]]:
    for name, member in body.items() if isinstance(body, dict) else ():
        if isinstance(member, File):
            yield (name,), member
        elif isinstance(member, list):
            yield from (
                ((name, n), item) for n, item in enumerate(member) if isinstance(item, File)
            )


def has_files(body: Json) -> bool:
    return any(files_in(body))


def _escaped(part: Part) -> str:
    text = decode_text(part.content, part.media_type)
    return quote(text, safe=",") if part.escaped is None else quote(part.escaped, safe="%,")


def _as_plain(item: Json) -> Json:
    if isinstance(item, File):
        return item.content.decode("latin-1")
    return "" if isinstance(item, StyleError) else item


def _file_issue(field: FormField, file: File) -> ValidationIssue | None:
    if not field.takes_any_file:
        return ValidationIssue((), "type", "must not be a file")
    if not isinstance(file.content, bytes) or not file.media_type.isprintable():
        return ValidationIssue((), "type", "must hold bytes, and have a printable media type")
    if not field.allows(file.media_type):
        message = f"must have the Content-Type {' or '.join(field.content_types)}"
        return ValidationIssue((), "contentType", message)
    return None


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """A pattern that could be slow counts as a match. The validator checks it with a timeout."""
    is_linear = compile_pattern(pattern).is_linear
    return Validator({"pattern": pattern} if is_linear else True).accepts
