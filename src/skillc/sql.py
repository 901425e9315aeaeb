"""A query's text, cut at its `:name` parameters. Serving does this without an SQL parser."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""
      (?P<space> \s+ | --[^\n]* | /\*.*?\*/ )
    | (?P<end> ; )
    | (?<![\w\])]) : (?P<parameter> [^\W\d]\w* )
    | [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*"
    | (?P<tag> \$(?:[^\W\d]\w*)?\$ ) .*? (?P=tag)
    | :: | \w[\w$]* | .
    """,
    re.VERBOSE | re.DOTALL,
)
_NULL_TEST = re.compile(r" IS (NOT )?NULL\b", re.IGNORECASE)


@dataclass(frozen=True)
class Placeholder:
    name: str
    is_null_test: bool
    """`:name IS NULL` tells PostgreSQL nothing about the parameter's type."""


@dataclass(frozen=True)
class Statement:
    parts: tuple[str | Placeholder, ...]
    """Without comments, and with single spaces."""

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(p.name for p in self.parts if isinstance(p, Placeholder)))

    def text(self, spell: Callable[[Placeholder], str] = lambda found: f":{found.name}") -> str:
        return "".join(part if isinstance(part, str) else spell(part) for part in self.parts)


def statements(sql: str) -> list[Statement]:
    return [Statement(tuple(_parts(tokens))) for tokens in _split(sql) if tokens]


def _split(sql: str) -> Iterator[list[re.Match[str]]]:
    tokens: list[re.Match[str]] = []
    for token in _TOKEN.finditer(sql):
        if token["end"]:
            yield tokens
            tokens = []
        elif not token["space"]:
            tokens.append(token)
    yield tokens


def _parts(tokens: list[re.Match[str]]) -> Iterator[str | Placeholder]:
    for index, token in enumerate(tokens):
        if index and tokens[index - 1].end() < token.start():
            yield " "
        if token["parameter"]:
            following = "".join(f" {each[0]}" for each in tokens[index + 1 : index + 4])
            yield Placeholder(token["parameter"], bool(_NULL_TEST.match(following)))
        else:
            yield token[0]
