"""Finds secrets with detect-secrets.

Its detectors are called directly, because its own file scan silently skips allow-listed lines,
lines that assign a call's result, paths that contain "swagger", and files that are not UTF-8.
"""

import re
import time
from collections.abc import Iterator
from typing import Any

from skillc.checks.scan.credentials import (
    NamedValue,
    is_credential,
    named_values,
    names_a_credential,
)
from skillc.checks.scan.scanners import ScanJob, ScanSettings, timeout_error
from skillc.checks.scan.sources import SECRET, ScanFinding, ScannedFile

# Several patterns take quadratic time, so long lines are read in overlapping pieces.
_PIECE, _STEP = 3000, 2000
_MIN_RANDOM_LENGTH = 20
_NAMES_PUBLIC_DATA = re.compile(
    r"(?i)(sha\d*|md5|hash|digest|checksum|fingerprint|etag|commit|revision|ids?|alphabet|chars)$"
)
_ARTIFACTORY = "Artifactory Credentials"  # Its pattern also matches words such as APARTHOTELS.
_SAMPLE_PASSWORD = re.compile(r"(?i)pass(word)?|secret|\W*|.*[{<$%].*")


def run_detect_secrets(job: ScanJob) -> Iterator[ScanFinding]:
    detectors = _Detectors(job.settings)
    for source in job.sources:
        for line, kind, secret in detectors.search(source):
            column = source.lines[line - 1].find(secret) + 1 if line <= len(source.lines) else 1
            message = f"this looks like a secret: {kind}"
            yield ScanFinding(
                source, SECRET, message, line, column, seen_by="detect-secrets", secret=secret
            )


class _Detectors:
    def __init__(self, settings: ScanSettings) -> None:
        from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
        from detect_secrets.plugins.base import RegexBasedDetector
        from detect_secrets.plugins.high_entropy_strings import HighEntropyStringsPlugin

        kinds: dict[str, Any] = get_mapping_from_secret_type_to_class()
        detectors = [kinds[name]() for name in sorted(kinds) if name != "Public IP (ipv4)"]
        self._formats = [
            detector for detector in detectors if isinstance(detector, RegexBasedDetector)
        ]
        self._entropies = [
            detector for detector in detectors if isinstance(detector, HighEntropyStringsPlugin)
        ]
        self._cache: dict[str, list[tuple[str, str]]] = {}
        self._settings = settings
        self._deadline = time.monotonic() + settings.timeout

    def search(self, source: ScannedFile) -> Iterator[tuple[int, str, str]]:
        """Yields the line, kind and value of each secret."""
        for number, line in enumerate(source.lines, start=1):
            for kind, secret in self._of_known_format(line):
                yield number, kind, secret
        for named in named_values(source):
            for kind, secret in self._of_known_format(named.value):
                if secret not in source.text:
                    yield named.line, kind, secret  # It was written with escapes or in pieces.
            if kind := self._secret_kind(named, source.is_code):
                yield named.line, kind, named.value

    def _of_known_format(self, text: str) -> Iterator[tuple[str, str]]:
        text = text.strip()
        for piece in (text[start : start + _PIECE] for start in range(0, len(text), _STEP)):
            if piece not in self._cache:
                if time.monotonic() > self._deadline:
                    raise timeout_error(self._settings)
                self._cache[piece] = [
                    (detector.secret_type, secret)
                    for detector in self._formats
                    for secret in _matches(detector, piece)
                ]
            yield from self._cache[piece]

    def _secret_kind(self, named: NamedValue, in_code: bool) -> str:
        if not named.is_example and is_credential(named.name, named.value):
            return "Secret Keyword"
        if in_code and _NAMES_PUBLIC_DATA.search(named.name):
            return ""
        if in_code or names_a_credential(named.name):
            return self._high_entropy_kind(named.value)
        return ""

    def _high_entropy_kind(self, value: str) -> str:
        from detect_secrets.filters.heuristic import is_potential_uuid, is_sequential_string

        if (
            len(value) < _MIN_RANDOM_LENGTH
            or is_potential_uuid(value)
            or is_sequential_string(value)
        ):
            return ""
        rising = sum(map(str.__lt__, value, value[1:]))
        if rising > 0.85 * len(value) or re.fullmatch(r"[A-Za-z]+([_/-][A-Za-z]+)+", value):
            return ""  # It is an alphabet, or words.
        for detector in self._entropies:
            in_alphabet = set(value) <= set(detector.charset)
            if in_alphabet and detector.calculate_shannon_entropy(value) > detector.entropy_limit:
                return str(detector.secret_type)
        return ""


def _matches(detector: Any, text: str) -> Iterator[str]:
    if not any(detector.analyze_string(text)):
        return
    # analyze_string gives only some group of each match, such as a token's prefix.
    for match in (found for pattern in detector.denylist for found in pattern.finditer(text)):
        if detector.secret_type == "Basic Auth Credentials":
            if not _SAMPLE_PASSWORD.fullmatch(match[1]):
                yield match[1]
        elif not re.fullmatch(r"\W?[A-Z]+\W?", match[0]) or detector.secret_type != _ARTIFACTORY:
            rest = re.match(r"[\w+/.=-]*", text[match.end() :])
            yield (match[0] + (rest[0] if rest else "")).strip(" \t=:\"'")
