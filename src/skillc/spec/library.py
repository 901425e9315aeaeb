"""Runs openapi-spec-validator, without the checks that it gets wrong and without file access.

Its schema check is skipped, because it refuses ECMA-262 patterns, invalid defaults and `required`
names without a property, and takes quadratic time. The `validation` module checks schemas.
"""

from collections.abc import Iterator
from typing import Any

from openapi_spec_validator import OpenAPIV32SpecValidator
from openapi_spec_validator.validation import keywords

from skillc.jsonvalue import Json
from skillc.spec.files import Finding
from skillc.spec.validation import PATH_TEMPLATE


def remaining_errors(document: Json) -> Iterator[Finding]:
    """Call this after skillc's own checks, because the library's errors have no positions."""
    # The library mistakes an extension among the paths for a path, and cuts a key at a #.
    paths = document.get("paths", {})
    plain = {url.replace("#", "%23"): item for url, item in paths.items() if url.startswith("/")}
    validator = _DocumentValidator(document | {"paths": plain})
    for error in validator.root_validator(validator.schema_path):
        yield Finding("", error.message, "compare it with the OpenAPI specification")


class _SkippedKeyword(keywords.KeywordValidator):
    def __call__(self, *_: object) -> Iterator[Any]:
        return iter(())


class _OperationValidator(keywords.OperationValidator):
    def _get_path_params_from_url(self, url: str) -> Iterator[str]:
        """The library reads a path as a Python format string, and so misreads {a:b}."""
        self.operation_ids_registry = []  # Otherwise every operation searches this list.
        return iter(PATH_TEMPLATE.findall(url.replace("%23", "#")))


class _DocumentValidator(OpenAPIV32SpecValidator):
    resolver_handlers = {}  # noqa: RUF012
    keyword_validators = {  # noqa: RUF012
        **OpenAPIV32SpecValidator.keyword_validators,
        **dict.fromkeys(("schema", "responses", "components"), _SkippedKeyword),
        "operation": _OperationValidator,
    }
