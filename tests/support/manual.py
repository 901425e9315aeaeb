"""The fenced blocks of a Markdown page."""

import re
import textwrap
from typing import NamedTuple

_FENCE = re.compile(r'^ *```(\w*)(?: title="(.+?)")?\n(.*?)^ *```$', re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page):
    found = _FENCE.findall(page.read_text(encoding="utf-8"))
    return [Block(language, title, textwrap.dedent(text)) for language, title, text in found]


def prose(page):
    return _FENCE.sub("", page.read_text(encoding="utf-8"))
