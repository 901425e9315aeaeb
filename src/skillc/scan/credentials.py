"""Telling a credential from a harmless value beside a suggestive name, and masking it."""

import re
from collections.abc import Iterable

MASK = "***"

_KINDS = (
    r"(pass(wo?r?d|phrase)|(^|_)pass|pwd|secret|credentials?"
    r"|(api|access|auth|private|priv|secret|signing|encryption|service|account|client|db)_?key"
    r"|(?<!page_)(?<!next_)(?<!cursor_)(?<!sync_)(?<!continuation_)token|authorization)"
)
_NAMES_A_CREDENTIAL = re.compile(rf"{_KINDS}_?\d*$")
_MENTIONS_A_CREDENTIAL = re.compile(rf"{_KINDS}(_|\d|$)")
_PLACEHOLDER = re.compile(
    r"[<\[].*[>\]]|.*\{.*\}.*|\$\w+|(.)\1*|\W*|(?i:none|null|true|false|unknown)"
)
_NAME_BEFORE_VALUE = re.compile(
    r"""([\w-]+)["'\]]*(?:\s*:\s*[\w.\[\]| ]+)?\s*(?:[=!:]?=|:)\s*\(?\s*$"""
)
_TOKEN_LIKE = re.compile(r"(?=[\w+/=-]*\d)(?=[\w+/=-]*[A-Za-z])[\w+/=-]{16,}")
_NAME_REACH = 120


def names_a_credential(name: str) -> bool:
    """True of `dbPassword`, but not of `password_policy` or `next_page_token`."""
    return bool(_NAMES_A_CREDENTIAL.search(_snake(name)))


def mentions_a_credential(name: str) -> bool:
    return bool(_MENTIONS_A_CREDENTIAL.search(_snake(name)))


def is_credential(name: str, value: str) -> bool:
    """Whether writing `value` under `name` gives a credential away."""
    if len(value) < 4 or not mentions_a_credential(name) or _PLACEHOLDER.fullmatch(value[:500]):
        return False
    spoken = re.fullmatch(r"[A-Za-z_ .,'!?-]+", value)
    # A label, a message or the name of a field: INVALID_TOKEN = "invalid_token".
    if spoken and (_snake(value).strip("_") in _snake(name) or _is_about_credentials(value)):
        return False
    if names_a_credential(name):
        return not (spoken and " " in value and "phrase" not in name.lower())
    return bool(_TOKEN_LIKE.fullmatch(value))


def name_before(value: str, code: str) -> str:
    """The variable, key or parameter that `value` is given to or compared with."""
    for quoted in re.finditer(rf"""[bru]?["']+{re.escape(value)}["']""", code):
        start = quoted.start()
        if named := _NAME_BEFORE_VALUE.search(code[max(start - _NAME_REACH, 0) : start]):
            return named[1]
    return ""


def is_assigned_credential(value: str, code: str) -> bool:
    """For a value that a scanner suspects because of a name somewhere in `code`."""
    return is_credential(name_before(value, code) or "password", value)


def masked(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def without_tokens(text: str) -> str:
    return _TOKEN_LIKE.sub(MASK, text)


def _is_about_credentials(value: str) -> bool:
    return bool(re.fullmatch(r"(?i)x-[a-z-]+|authorization|bearer ?|basic ?|redacted", value))


def _snake(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).lower()
