"""One request as it was sent, with its answer."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from skillc.contract.model import Operation, essence
from skillc.fuzz.results import TOKEN_VARIABLE
from skillc.jsonvalue import Json, MalformedJsonError, loads
from skillc.runtime.http import CALL_ID_HEADER
from skillc.wire import problems
from skillc.wire.client import EncodedRequest
from skillc.wire.validation import is_sendable

CONNECTION_HEADERS = (
    "connection",
    "content-length",
    "expect",
    "host",
    "transfer-encoding",
    "upgrade",
)
"""Even where a spec declares them, made-up values would only break the connection."""

_MAX_HEAD_LENGTH = 8000
"""Servers and proxies commonly refuse more before any application sees it."""
_SHOWN_BYTES = 600
_INCIDENTAL_HEADERS = (
    *CONNECTION_HEADERS,
    "accept",
    "accept-encoding",
    "authorization",
    "user-agent",
    "x-schemathesis-testcaseid",
)


@dataclass(frozen=True)
class Exchange:
    operation: Operation
    """The one that the request was made for."""
    request: EncodedRequest
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    body: bytes

    @property
    def call_id(self) -> str | None:
        return self.headers.get(CALL_ID_HEADER.lower())

    @cached_property
    def problem(self) -> Json:
        """The document of skillc's own error. None for a handler's answer, whatever its form."""
        if essence(self.headers.get("content-type", "")) != problems.MEDIA_TYPE:
            return None
        if self.request.method == "HEAD":
            codes = (code for code, (status, _) in problems.CODES.items() if status == self.status)
            return next(({"code": code} for code in codes), None)
        try:
            document = loads(self.body)
        except MalformedJsonError:
            return None
        is_ours = isinstance(document, dict) and document.get("call_id", "") == self.call_id
        return document if is_ours and str(document.get("code")) in problems.CODES else None

    @property
    def code(self) -> str | None:
        return self.problem["code"] if self.problem else None

    @property
    def was_refused(self) -> bool:
        """Whether it was turned away before any handler: by skillc, or by something in front."""
        return 400 <= self.status < 500 and bool(self.problem or not self.call_id)

    @property
    def summary(self) -> str:
        more = f" ... ({len(self.body)} bytes)" if len(self.body) > _SHOWN_BYTES else ""
        return f"{self.status} {self.body[:_SHOWN_BYTES].decode(errors='replace')}{more}".strip()


def is_ordinary_http(request: EncodedRequest) -> bool:
    """Otherwise the HTTP server may answer in its own words, which says nothing of the skill."""
    size = len(request.target) + sum(map(len, request.headers.values()))
    return size <= _MAX_HEAD_LENGTH and all(
        is_sendable(v.strip()) for v in request.headers.values()
    )


def as_curl(request: EncodedRequest, base_url: str, with_token: bool) -> str:
    words = ["curl", "-g", *(["-I"] if request.method == "HEAD" else ["-X", request.method])]
    words.append(_quoted((base_url + request.target).encode()))
    if with_token:
        words += ["-H", f'"Authorization: Bearer ${TOKEN_VARIABLE}"']
    for name, text in request.headers.items():
        if name.lower() not in _INCIDENTAL_HEADERS:
            line = f"{name}: {text}" if text else f"{name};"
            words += ["-H", _quoted(line.encode("latin-1", errors="replace"))]
    if request.body and b"\0" in request.body:
        escaped = "".join(f"\\{byte:03o}" for byte in request.body)
        return f"printf '{escaped}' | {' '.join(words)} --data-binary @-"
    return " ".join(words + (["--data-raw", _quoted(request.body)] if request.body else []))


def _quoted(word: bytes) -> str:
    """For bash and zsh, with nothing in it that a terminal would act on."""
    text = word.decode(errors="replace")
    if text.isprintable() and "\ufffd" not in text:
        return shlex.quote(text)
    spelled = (chr(b) if 32 <= b < 127 and b not in b"'\\!" else f"\\x{b:02x}" for b in word)
    return f"$'{''.join(spelled)}'"
