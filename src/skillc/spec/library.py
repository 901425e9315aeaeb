"""openapi-spec-validator, kept to what it gets right, and kept from reading anything itself.

Its schema keyword is left out: it refuses ECMA-262 patterns, defaults that miss their schema and
`required` names without a property, and takes quadratic time. `validation` checks schemas.
"""

from collections.abc import Iterator
from typing import Any

from openapi_spec_validator import OpenAPIV31SpecValidator
from openapi_spec_validator.validation import keywords

from skillc.jsonvalue import Json
from skillc.spec.consistency import TEMPLATE
from skillc.spec.files import Finding


def remaining_errors(document: Json) -> Iterator[Finding]:
    """The last word on a well-formed document. It names no places, so `consistency` goes first."""
    # The library takes an extension among the paths for a path, and cuts a key at a #.
    paths = document.get("paths", {})
    plain = {url.replace("#", "%23"): item for url, item in paths.items() if url.startswith("/")}
    validator = _Validator(document | {"paths": plain})
    for error in validator.root_validator(validator.schema_path):
        yield Finding("", error.message, "compare it with the OpenAPI specification")


class _Skipped(keywords.KeywordValidator):
    def __call__(self, *_: object) -> Iterator[Any]:
        return iter(())


class _Operation(keywords.OperationValidator):
    def _get_path_params_from_url(self, url: str) -> Iterator[str]:
        """The library reads a path as a Python format string, and so misreads {a:b}."""
        self.operation_ids_registry = []  # Else searched once for each operation.
        return iter(TEMPLATE.findall(url.replace("%23", "#")))


class _Validator(OpenAPIV31SpecValidator):
    resolver_handlers = {}  # noqa: RUF012
    keyword_validators = {  # noqa: RUF012
        **OpenAPIV31SpecValidator.keyword_validators,
        **dict.fromkeys(("schema", "responses", "components"), _Skipped),
        "operation": _Operation,
    }
