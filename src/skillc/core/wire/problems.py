"""skillc's own errors, as RFC 9457 problems."""

from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from urllib.parse import quote

from skillc.core.jsonvalue import Json
from skillc.core.schema.issues import ValidationIssue

MEDIA_TYPE = "application/problem+json"

CODES: Mapping[str, tuple[int, str]] = {
    "malformed_request": (400, "The request cannot be read."),
    "unauthenticated": (401, "The request has no valid credentials."),
    "forbidden": (403, "The caller lacks a scope that this operation needs."),
    "not_found": (404, "There is no such skill or path."),
    "method_not_allowed": (405, "The path does not have this method."),
    "call_in_progress": (409, "The first call with this idempotency key is still running."),
    "outcome_unknown": (409, "The first call with this idempotency key failed after a write."),
    "too_large": (413, "The body is too large."),
    "unsupported_media_type": (415, "The operation does not take this media type."),
    "validation_failed": (422, "The request does not fit the spec."),
    "idempotency_key_reused": (422, "The idempotency key was used for another request."),
    "rate_limited": (429, "The caller has made too many calls."),
    "handler_failed": (500, "The skill failed."),
    "invalid_response": (500, "The skill's answer did not fit the spec and was withheld."),
    "not_implemented": (501, "The operation is not implemented yet."),
    "upstream_failed": (502, "A service that the skill needs failed."),
    "upstream_contract_violation": (502, "A service that the skill needs broke its contract."),
    "unavailable": (503, "The skill is unavailable for now."),
    "timeout": (504, "The skill did not answer in time."),
}

UNFIT_VALUE = "The request has a value that the skill's database cannot hold, such as NUL in text."
"""The detail of a `validation_failed` that comes from the database, and so has no `errors`."""

_MAY_HAVE_WRITTEN = " The call may have changed something. Check that before you repeat it."

SCHEMA: Json = {
    "type": "object",
    "description": "An error from skillc itself (RFC 9457).",
    "required": ["title", "status", "code", "detail", "call_id"],
    "properties": {
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "code": {"type": "string", "enum": list(CODES)},
        "detail": {"type": "string"},
        "call_id": {"type": "string"},
        "errors": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["location", "rule", "message"],
                "properties": {
                    "location": {"type": "string"},
                    "rule": {"type": "string"},
                    "message": {"type": "string"},
                },
            },
        },
    },
}


class Problem(Exception):
    """A call that skillc refuses or cannot finish.

    `detail` never quotes the caller or the handler. With a status of 500 or more, `detail` and
    `issues` go only to the log. `evidence` and the exception's cause always do.
    """

    follows_write = False
    exception_messages: Sequence[str] = ()
    """The unmasked messages of an exception in the sandbox. Only the fuzzer shows them."""

    def __init__(
        self,
        code: str,
        detail: str = "",
        *,
        issues: Sequence[ValidationIssue] = (),
        headers: Mapping[str, str] | None = None,
        evidence: Mapping[str, Json] | None = None,
    ) -> None:
        self.code = code
        self.status, standard_detail = CODES[code]
        is_unfit = code == "validation_failed" and not issues
        self.detail = detail or (UNFIT_VALUE if is_unfit else standard_detail)
        self.issues = issues
        self.evidence = evidence or {}
        """More facts for the log's record, already free of personal data."""
        self.headers = _STANDARD_HEADERS.get(code, {}) | dict(headers or {})
        listed = "".join(f"\n  {issue.location}: {issue.message}" for issue in issues)
        super().__init__(f"{code}: {self.detail}{listed}")

    @property
    def errors(self) -> list[dict[str, str]]:
        return [
            {"location": issue.location, "rule": issue.rule, "message": issue.message}
            for issue in self.issues
        ]

    def note_write(self) -> None:
        """Notes that the call may have changed something, so that no retry is suggested."""
        self.follows_write = True
        self.headers.pop("Retry-After", None)

    def document(self, call_id: str) -> Json:
        """Returns the JSON body that the caller gets."""
        is_callers = self.status < 500
        detail = self.detail if is_callers else CODES[self.code][1]
        document = {
            # Python 3.13 renamed the phrases of 413 and 422.
            "title": _TITLES.get(self.status) or HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": detail + _MAY_HAVE_WRITTEN if self.follows_write else detail,
            "call_id": call_id,
        }
        return document | {"errors": self.errors} if is_callers and self.issues else document


def missing_scopes(scopes: Iterable[str], detail: str) -> Problem:
    """Returns a 403 whose challenge names the scopes to ask for, as in RFC 6750."""
    listed = " ".join(quote(scope, safe=_SCOPE_CHARACTERS) for scope in sorted(scopes))
    challenge = f'Bearer error="insufficient_scope", scope="{listed}"'
    return Problem("forbidden", detail, headers={"WWW-Authenticate": challenge})


_SCOPE_CHARACTERS = "!#$%&'()*+,/:;<=>?@[]^`{|}"
_STANDARD_HEADERS = {
    "unauthenticated": {"WWW-Authenticate": "Bearer"},
    "call_in_progress": {"Retry-After": "1"},
    "unavailable": {"Retry-After": "1"},
}
_TITLES = {413: "Content Too Large", 422: "Unprocessable Content"}
