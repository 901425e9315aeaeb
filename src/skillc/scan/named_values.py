"""The strings in a file, each with the name that it is kept under."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from skillc.scan.sources import Source

_ASSIGNMENT = re.compile(r"""([\w.-]{1,100})["']?\s*[:=]\s*(?:"([^"]*)"|'([^']*)'|([^\s"',;]+))""")
_EXAMPLES = {"example", "examples", "x-example", "x-examples"}
# These speak for the property, parameter or setting that they stand in.
_VALUE_KEYWORDS = {"default", "const", "schema", *_EXAMPLES}
# Keys here are names that the author chose, and values point elsewhere.
_NAME_MAPS = {"mapping", "scopes", "x-lint-ignore"}
_MAX_DEPTH = 200


@dataclass(frozen=True)
class NamedValue:
    name: str
    value: str = field(repr=False)
    line: int
    is_example: bool = False


def named_values(source: Source) -> list[NamedValue]:
    if source.is_code:
        return list(_in_python(source.text))
    if source.path.endswith((".yaml", ".yml", ".json")):
        try:
            return [*_in_yaml(source.text), *_in_lines(_comments(source.lines))]
        except (yaml.YAMLError, RecursionError):
            pass
    return list(_in_lines(source.lines))


def _comments(lines: list[str]) -> list[str]:
    return [line if line.lstrip().startswith("#") else "" for line in lines]


def _in_lines(lines: list[str]) -> Iterator[NamedValue]:
    for number, line in enumerate(lines, start=1):
        for match in _ASSIGNMENT.finditer(line):
            bare = match[4] or ""
            # In prose, as in "token: the caller's", a plain word after a colon is no value.
            if not (bare.rstrip(".").isalpha() and "=" not in match[0]):
                yield NamedValue(match[1], match[2] or match[3] or bare, number)


def _in_python(text: str) -> Iterator[NamedValue]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    names: dict[ast.AST | None, str] = {}
    for node in ast.walk(tree):  # parents come first
        names.update((value, _name_of(target)) for target, value in _pairs(node))
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            value = node.value if isinstance(node.value, str) else node.value.decode("latin-1")
            yield NamedValue(names.get(node, ""), value, node.lineno)


def _pairs(node: ast.AST) -> list[tuple[ast.AST | None, ast.AST | None]]:
    match node:
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return [(target, node.value)]
        case ast.keyword():
            return [(node, node.value)]
        case ast.Dict():
            return list(zip(node.keys, node.values, strict=True))
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=[right]):
            return [(left, right)] if isinstance(right, ast.Constant) else [(right, left)]
        case ast.arguments():
            positional = reversed([*node.posonlyargs, *node.args])
            return [
                *zip(positional, reversed(node.defaults), strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]
    return []


def _name_of(node: ast.AST | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
        case ast.arg(arg=name) | ast.keyword(arg=str(name)):
            return name
        case ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
    return ""


def _in_yaml(text: str) -> Iterator[NamedValue]:
    # For each open mapping the key being read ("" before it, None in a list).
    keys: list[str | None] = []
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            keys.append("" if isinstance(event, yaml.MappingStartEvent) else None)
            if len(keys) > _MAX_DEPTH:
                raise RecursionError
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            keys.pop()
        elif isinstance(event, yaml.ScalarEvent):
            if keys and keys[-1] == "":
                keys[-1] = event.value or " "
                continue
            path = [key for key in keys if key]
            name = next((key for key in reversed(path) if key not in _VALUE_KEYWORDS), "")
            if _NAME_MAPS.intersection(path[-2:-1]):
                name = ""
            line = event.start_mark.line + 1 if event.start_mark else 1
            yield NamedValue(name, event.value, line, not _EXAMPLES.isdisjoint(path))
        if keys and keys[-1]:
            keys[-1] = ""
