"""Reads the comments that accept a finding: `# scan-ignore: RULE[, RULE] [in FILE] -- REASON`.

They are in the scanned files, so a bundle includes its own and a reviewer sees them.
"""

import contextlib
import io
import posixpath
import re
import tokenize
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from skillc.checks.scan.credentials import masked, without_tokens
from skillc.checks.scan.sources import decode
from skillc.core.diagnostics import Diagnostic, Location

WAIVER_SYNTAX = "# scan-ignore: RULE[, RULE] [in FILE] -- REASON"

_MARK = "scan-ignore:"
_NOT_CODE = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT)


@dataclass(frozen=True)
class Waiver:
    location: Location
    rules: tuple[str, ...]
    reason: str
    lines: range
    file: str = ""
    """Set when the waiver is for the whole of that file instead of `lines`."""

    def covers(self, found: Diagnostic) -> bool:
        place = found.location
        if place is None or found.rule not in self.rules:
            return False
        if self.file:
            return place.path == self.file
        return place.path == self.location.path and place.line in self.lines

    def __str__(self) -> str:
        scope = f" in {self.file}" if self.file else ""
        return f"{self.location}: {', '.join(self.rules)}{scope}: {self.reason}"


def find_waivers(files: Mapping[str, bytes]) -> list[Waiver]:
    """Returns the waivers that have a reason. `files` maps names to contents."""
    every = (read_waivers(name, decode(name, files[name])) for name in sorted(files))
    return [waiver for waivers in every for waiver in waivers if waiver.reason]


def read_waivers(path: str, text: str) -> list[Waiver]:
    if _MARK not in text:
        return []
    lines = text.split("\n")
    comments = _python_comments(text) if path.endswith(".py") else _other_comments(lines)
    return [_parse(path, lines, *comment) for comment in comments]


def _parse(path: str, lines: list[str], number: int, column: int, covered: range) -> Waiver:
    line = lines[number - 1]
    words = line[column + len(_MARK) :]
    if line[:column].endswith('"'):  # JSON has no comments, so a string is used.
        words = words.partition('"')[0]
    subject, _, reason = words.partition("--")
    rules, _, file = f"{subject} ".partition(" in ")
    if file := file.strip():
        file = posixpath.normpath(posixpath.join(posixpath.dirname(path), file))
    named = tuple(rules.replace(",", " ").split())
    reason = without_tokens(reason.strip()) if re.search(r"\w", reason) else ""
    if "secret" in named:  # The reason may repeat the secret.
        code = "\n".join(line.partition(_MARK)[0] for line in lines[number - 1 : covered.stop - 1])
        values = re.findall(r"""[=:]\s*b?["']?([^\s"']{4,})""", code)
        reason = masked(reason, values)
    return Waiver(Location(path, number, column + 1), named, reason, covered, file)


def _python_comments(text: str) -> Iterator[tuple[int, int, range]]:
    """A comment covers its own line. Alone on a line, it covers the next line or statement."""
    tokens: list[tokenize.TokenInfo] = []
    with contextlib.suppress(SyntaxError, tokenize.TokenError):
        tokens.extend(tokenize.generate_tokens(io.StringIO(text).readline))
    in_statement = False
    for index, token in enumerate(tokens):
        if token.type not in _NOT_CODE:
            in_statement = token.type != tokenize.NEWLINE
        if token.type != tokenize.COMMENT or _MARK not in token.string:
            continue
        number, column = token.start
        last = number
        if not token.line[:column].strip():
            code = (later for later in tokens[index:] if later.type not in _NOT_CODE)
            ends = (later for later in code if in_statement or later.type == tokenize.NEWLINE)
            last = next(ends, token).start[0]
        yield number, column + token.string.index(_MARK), range(number, last + 1)


def _other_comments(lines: list[str]) -> Iterator[tuple[int, int, range]]:
    for number, line in enumerate(lines, start=1):
        if match := re.search(rf'(?:(?:#|--|//) *|"){_MARK}', line):
            trailing = match[0][0] != '"' and line[: match.start()].strip()
            yield number, match.end() - len(_MARK), range(number, number + (1 if trailing else 2))
