"""Every page names only files, headings, commands, flags and Python names that exist."""

import ast
import importlib
import json
import re
import tomllib

import pytest
import typer
import yaml

from skillc.cli.main import create_app
from support.manual import blocks, prose
from support.projects import REPOSITORY

README = REPOSITORY / "README.md"
PAGES = sorted([*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").rglob("*.md")])
PARSERS = {"python": ast.parse, "yaml": yaml.safe_load, "json": json.loads, "toml": tomllib.loads}
for_every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@for_every_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
    assert page == README or f"({page.relative_to(REPOSITORY).as_posix()})" in prose(README)


@for_every_page
def test_snippets_parse_and_commands_exist(page):
    shell = [block.text for block in blocks(page) if block.language in ("sh", "console")]
    for block in blocks(page):
        PARSERS.get(block.language, str)(block.text)
    lines = re.findall(r"(?:^|\$ |\$\(|&& )skillc ([^\n#&|)]+)", "".join(shell), re.MULTILINE)
    for line in lines + re.findall(r"`skillc ([^`]+)`", prose(page)):
        command, words = typer.main.get_command(create_app()), line.split()
        while words and hasattr(command, "commands") and words[0] in command.commands:
            command = command.commands[words.pop(0)]
        assert command.name or line.startswith("--"), line
        known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", line)) <= known, line


def test_the_python_api_page_lists_exactly_what_is_exported():
    listed = {}
    page = prose(REPOSITORY / "docs/python-api.md")
    for module, names in re.findall(r"^\| `(skillc[\w.]*)` \| (.+?) \|", page, re.MULTILINE):
        listed.setdefault(module, set()).update(re.findall(r"`(\w+)`", names))
    assert len(listed) == 5
    assert listed == {name: set(importlib.import_module(name).__all__) for name in listed}
