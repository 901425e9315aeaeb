"""Pseudonyms for the values that identify people, which a spec marks with `x-subject`."""

import hmac
import unicodedata
from collections.abc import Mapping

from skillc.errors import SkillcError

KEY_VARIABLE = "SKILLC_SUBJECT_KEY"

_MIN_KEY_LENGTH = 16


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
