"""Runs openapi-spec-validator on a bundled document, without its known false alarms.

| The library | Why that is wrong |
|---|---|
| reads patterns as Python's | They are ECMA-262, which has \\p{Letter}. `validation` checks them. |
| refuses a `required` name beside `allOf` that no part declares | JSON Schema allows it. |
| holds a default to Python's patterns, formats and floats | 0.3 is a multiple of 0.1. |
| follows a `$ref` inside a default | There it is data. |
| reads a path as a Python format string, and cuts it at a # | {a:b} names the parameter a:b. |
| takes an extension among paths or responses for one of them | It may hold anything. |
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jsonschema import FormatChecker, ValidationError
from jsonschema_path import SchemaAccessor, SchemaPath
from openapi_spec_validator import OpenAPIV31SpecValidator, OpenAPIV32SpecValidator
from openapi_spec_validator.validation import keywords
from openapi_spec_validator.validation.exceptions import ExtraParametersError
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.validation import PATH_TEMPLATE
from skillc.core.contract.grammar import version_of, walk
from skillc.core.jsonvalue import Json, pointer

_HINT = "compare it with the OpenAPI specification"
_MAX_MESSAGE_LENGTH = 200
_READ_AS_PYTHON = frozenset({"pattern", "patternProperties", "format", "multipleOf"})


def remaining_errors(document: Json) -> Iterator[Finding]:
    """Runs the library's quick checks, of paths, parameters and tags, after skillc's own."""
    skipped = dict.fromkeys(("schema", "responses", "components"), _Skipped)
    validator = _validator(document, skipped)
    for error in validator.root_validator(validator.schema_path):
        yield _finding(error, "")


def all_errors(document: Json) -> Iterator[Finding]:
    """Every check that the library has."""
    places = {id(site.node): site.pointer for site in walk(document)}
    named = {id(schema) for schema in document.get("components", {}).get("schemas", {}).values()}
    base: Any = _library(document).keyword_validators["schema"]

    class SchemaValidator(base):  # type: ignore[misc]
        schema_validator_format_checker = _without_regex(base.schema_validator_format_checker)

        def __init__(self, registry: Any) -> None:
            super().__init__(registry)
            self.visited_schema_ids, self.meta_checked_schema_ids = _Seen(), _Seen()

        def __call__(self, schema: SchemaPath, **nested: bool) -> Iterator[ValidationError]:
            node = schema.read_value()
            if nested and id(node) in named:
                # A component is checked separately. Following references would overflow the stack.
                return
            with suppress(Unresolvable):
                for error in super().__call__(schema, **nested):
                    if not isinstance(error, ExtraParametersError):
                        yield _placed(error, places.get(id(node), ""))

        def _collect_properties(self, schema: SchemaPath) -> set[str]:
            return set()  # Only ExtraParametersError needs them, and recursion never ends here.

    class DefaultValidator(_library(document).keyword_validators["default"]):  # type: ignore[misc]
        def __call__(self, schema: SchemaPath, _: Json) -> Iterator[ValidationError]:
            node = schema.read_value()
            # TypeError: a float beside a Decimal. RecursionError: a schema that is its own branch.
            with suppress(re.error, TypeError, ArithmeticError, RecursionError):
                for error in super().__call__(schema, node["default"]):
                    if _READ_AS_PYTHON.isdisjoint(_keywords(error)):
                        error.path.clear()
                        yield _placed(error, places.get(id(node), "") + "/default")

    validator = _validator(document, {"schema": SchemaValidator, "default": DefaultValidator})
    # These two are `iter_errors`, which would keep every document in a cache for good.
    for error in validator.schema_validator.iter_errors(document):
        yield _finding(error, pointer(*error.path))
    for error in validator.root_validator(validator.schema_path):
        yield _finding(error, "")


def _library(document: Json) -> Any:
    return OpenAPIV32SpecValidator if version_of(document) == "3.2" else OpenAPIV31SpecValidator


def _validator(document: Json, replaced: dict[str, Any]) -> Any:
    library = _library(document)
    base: Any = library.keyword_validators["tags"]

    class TagsValidator(base):  # type: ignore[misc]
        def __call__(self, tags: SchemaPath) -> Iterator[ValidationError]:
            for error in super().__call__(tags):
                first = re.split(r"'|: | -> ", error.message)[1]
                names = [tag["name"] for tag in document["tags"]]
                steps = (names.index(first), "parent") if first in names else ()
                yield _placed(error, pointer("tags", *steps))

    class DocumentValidator(library):  # type: ignore[misc,valid-type]
        keyword_validators = library.keyword_validators | {
            "operation": _OperationValidator,
            "response": _ResponseValidator,
            "tags": TagsValidator,
            **replaced,
        }

    paths = document.get("paths", {})
    plain = {url.replace("#", "%23"): item for url, item in paths.items() if url.startswith("/")}
    document = document | {"paths": plain}
    # The library's own registry would fetch any URL that it takes for a reference.
    resolver = Registry().with_resource("", DRAFT202012.create_resource(document)).resolver()
    return DocumentValidator(SchemaPath(SchemaAccessor(document, resolver)))


def _placed(error: ValidationError, at: str) -> ValidationError:
    """Notes where an error is, which the library does not. The innermost place is kept."""
    vars(error).setdefault("place", at + pointer(*error.path))
    return error


def _finding(error: ValidationError, at: str) -> Finding:
    return Finding(vars(error).get("place", at), error.message[:_MAX_MESSAGE_LENGTH], _HINT)


def _keywords(error: ValidationError) -> Iterator[object]:
    yield from error.schema_path
    for cause in error.context or ():
        yield from _keywords(cause)


def _without_regex(checker: FormatChecker) -> FormatChecker:
    copy = FormatChecker(())
    copy.checkers = {name: check for name, check in checker.checkers.items() if name != "regex"}
    return copy


class _Seen(set[int]):
    """Stands in for a list that the library searches for each schema."""

    append = set.add


class _Skipped(keywords.KeywordValidator):
    def __call__(self, *_: object) -> Iterator[Any]:
        return iter(())


class _OperationValidator(keywords.OperationValidator):
    def _get_path_params_from_url(self, url: str) -> Iterator[str]:
        self.operation_ids_registry = []  # Otherwise every operation searches this list.
        return iter(PATH_TEMPLATE.findall(url.replace("%23", "#")))


class _ResponseValidator(keywords.OpenAPIV3ResponseValidator):
    def __call__(self, response_code: str, response: SchemaPath) -> Iterator[ValidationError]:
        if not response_code.startswith("x-"):
            yield from super().__call__(response_code, response)
