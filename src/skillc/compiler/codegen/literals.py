"""Writes text and values from a spec as Python literals and docstrings."""

import textwrap
import unicodedata
from decimal import Decimal

from skillc.core.jsonvalue import Json

_WIDTH = 88
_INVISIBLE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_INVISIBLE_IN_LATER_UNICODE = "\u200b\u061c\u2066\u2067\u2068\u2069"


def literal(value: Json) -> str:
    match value:
        case str():
            return '"' + _escaped(value).replace('"', '\\"') + '"'
        case Decimal():
            return f'Decimal("{value}")'
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case dict():
            return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    return repr(value)


def docstring(*paragraphs: str, indent: int = 4) -> str:
    """Returns the docstring's source, or "" if there is no text. Its first line is not indented."""
    text = "\n\n".join(paragraph.strip() for paragraph in paragraphs if paragraph.strip())
    lines = [
        _escaped(piece).replace('"""', '\\"\\"\\"')
        for line in text.replace("\r\n", "\n").split("\n")
        for piece in _wrapped(line.rstrip(), _WIDTH - indent - 3)
    ]
    if not text:
        return ""
    if len(lines) == 1 and not lines[0].endswith('"'):
        return f'"""{lines[0]}"""'
    return '"""' + textwrap.indent("\n".join([*lines, '"""']), " " * indent).lstrip(" ")


def _wrapped(line: str, width: int) -> list[str]:
    if len(line) <= width:
        return [line]
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)


def _escaped(text: str) -> str:
    """Avoids `repr`, whose output depends on the interpreter's Unicode version."""
    if text.isascii() and text.isprintable():
        return text.replace("\\", "\\\\")
    return "".join(
        c.encode("unicode_escape").decode()
        if c == "\\"
        or c in _INVISIBLE_IN_LATER_UNICODE
        or unicodedata.ucd_3_2_0.category(c) in _INVISIBLE_CATEGORIES
        else c
        for c in text
    )
