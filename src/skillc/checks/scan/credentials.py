"""Finds the named strings in a file, decides which are credentials, and masks them."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import yaml

from skillc.checks.scan.sources import ScannedFile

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
_MAX_NAME_DISTANCE = 120


def names_a_credential(name: str) -> bool:
    """True for `dbPassword`, but not for `password_policy` or `next_page_token`."""
    return bool(_NAMES_A_CREDENTIAL.search(_snake(name)))


def mentions_a_credential(name: str) -> bool:
    return bool(_MENTIONS_A_CREDENTIAL.search(_snake(name)))


def is_credential(name: str, value: str) -> bool:
    """Whether `value`, stored under `name`, looks like a real credential."""
    if len(value) < 4 or not mentions_a_credential(name) or _PLACEHOLDER.fullmatch(value[:500]):
        return False
    is_words = re.fullmatch(r"[A-Za-z_ .,'!?-]+", value)
    # This is a label, a message or a field's name, as in INVALID_TOKEN = "invalid_token".
    if is_words and (_snake(value).strip("_") in _snake(name) or _is_about_credentials(value)):
        return False
    if names_a_credential(name):
        return not (is_words and " " in value and "phrase" not in name.lower())
    return bool(_TOKEN_LIKE.fullmatch(value))


def name_before(value: str, code: str) -> str:
    """Returns the variable, key or parameter that `value` is assigned to or compared with."""
    for quoted in re.finditer(rf"""[bru]?["']+{re.escape(value)}["']""", code):
        start = quoted.start()
        if named := _NAME_BEFORE_VALUE.search(code[max(start - _MAX_NAME_DISTANCE, 0) : start]):
            return named[1]
    return ""


def is_assigned_credential(value: str, code: str) -> bool:
    """Checks a value that a scanner reported because of a name somewhere in `code`."""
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


_ASSIGNMENT = re.compile(r"""([\w.-]{1,100})["']?\s*[:=]\s*(?:"([^"]*)"|'([^']*)'|([^\s"',;]+))""")
_EXAMPLES = {"example", "examples", "x-example", "x-examples"}
# A value under one of these keys takes the name of the enclosing property, parameter or setting.
_VALUE_KEYWORDS = {"default", "const", "schema", *_EXAMPLES}
# In these maps the keys are arbitrary names, and say nothing about their values.
_NAME_MAPS = {"mapping", "scopes", "x-lint-ignore"}
_MAX_DEPTH = 200


@dataclass(frozen=True)
class NamedValue:
    name: str
    value: str = field(repr=False)
    line: int
    is_example: bool = False


def named_values(source: ScannedFile) -> list[NamedValue]:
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
            # In prose, as in "token: the caller's", a plain word after a colon is not a value.
            if not (bare.rstrip(".").isalpha() and "=" not in match[0]):
                yield NamedValue(match[1], match[2] or match[3] or bare, number)


def _in_python(text: str) -> Iterator[NamedValue]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    names: dict[ast.AST | None, str] = {}
    for node in ast.walk(tree):  # Parents come before their children.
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
    # For each open collection: the current key, "" while one is expected, or None in a list.
    keys: list[str | None] = []
    for event in yaml.parse(text, yaml.CSafeLoader):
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
