"""Compares a subject or a path with what a run expects, without keeping a code that either holds.

A run stores the expected texts twice: as digests to compare with, and as plain words to show.
"""

import hashlib
import re
import unicodedata

from generated.email_test import models

REDACTED = "[redacted]"

_PLACEHOLDER = "{code}"
_LONGEST_SUBJECT = 1000
_WORD = re.compile(r"\{code\}|[A-Za-z0-9]+(?:[-_.]+[A-Za-z0-9]+)*")
_PIECE = re.compile(r"\{code\}|[A-Za-z0-9]+|.")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{0,20}(?:[-_.][A-Z]?[a-z]{1,20}){0,3}|\{code\}")


def plain_words(text: str) -> str:
    """Keeps words that are in lower case or capitalised, and redacts all others."""
    return _WORD.sub(lambda word: word[0] if _PLAIN_WORD.fullmatch(word[0]) else REDACTED, text)


def fingerprints(subject: str, path_prefix: str, salt: str) -> models.Fingerprints:
    return models.Fingerprints(
        salt=salt,
        subject=[
            None if piece == _PLACEHOLDER else _digest(salt, piece) for piece in _pieces(subject)
        ],
        path=[_digest(salt, segment) for segment in path_prefix.split("/") if segment],
    )


def subject_fits(expected: models.Fingerprints, subject: str) -> bool:
    """A placeholder stands for one or more pieces, up to the next space at most."""
    if len(subject) > _LONGEST_SUBJECT:
        return False
    wanted = expected.subject
    matched = {0}  # How many of the wanted pieces the subject so far can account for.
    for piece in _pieces(subject):
        fitting = {_digest(expected.salt, piece)} | (set() if piece == " " else {None})
        longer = {n for n in matched if n and wanted[n - 1] is None and None in fitting}
        matched = longer | {n + 1 for n in matched if n < len(wanted) and wanted[n] in fitting}
    return len(wanted) in matched


def path_fits(expected: models.Fingerprints, segments: list[str]) -> bool:
    start = segments[: len(expected.path)]
    return [_digest(expected.salt, segment) for segment in start] == expected.path


def _pieces(subject: str) -> list[str]:
    """Words and single other characters. Folding a header changes the space between them."""
    return _PIECE.findall(" ".join(unicodedata.normalize("NFC", subject).split()))


def _digest(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt}{text}".encode(errors="replace")).hexdigest()[:32]
