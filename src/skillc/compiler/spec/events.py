"""Reads YAML 1.2 or JSON as a flat stream of events, each with its position.

Unlike PyYAML's composer, that needs no recursion and lets parsing stop at a limit.
"""

import io
import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import yaml

from skillc.core.jsonvalue import Json, MalformedJsonError, loads

LineColumn = tuple[int, int]
"""Both count from 1."""


class Event(NamedTuple):
    kind: Literal["map", "list", "end", "text", "plain", "alias"]
    """`text` is a string; the type of a `plain` scalar depends on its text."""
    text: str
    position: LineColumn
    anchor: str | None = None


class SpecSyntaxError(Exception):
    def __init__(self, message: str, position: LineColumn, hint: str, rule: str = "syntax") -> None:
        self.message, self.position, self.hint, self.rule = message, position, hint, rule


_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}\n]|[^\s,:\[\]{}]+')
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
# These are ordinary text in YAML 1.2, but line breaks or errors to libyaml, which reads 1.1.
_MISREAD_BY_LIBYAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_NO_BREAK_SPACE_AFTER_KEY = re.compile(r"^ *[\w$-]+:\xa0(?=.*\n?.*\Z)", re.MULTILINE)
_CORE_TAG = "tag:yaml.org,2002:"
_QUOTE = "put the value in quotes"
_YAML_HINTS = {
    "mapping values are not allowed": "quote a value that holds ': ', or fix the indentation",
    "cannot start any token": _QUOTE,
    "alphabetic or numeric character": f"* and & start an alias and an anchor: {_QUOTE}",
    "escape": "in double quotes a backslash starts an escape: use single quotes",
    "end of stream": "close the quotes",
    "expected ',' or": "close the bracket, or quote a value that holds , [ ] { } or ': '",
}


def limit_error(message: str, position: LineColumn, setting: str) -> SpecSyntaxError:
    hint = f"make the spec smaller, or raise {setting} under [tool.skillc.limits]"
    return SpecSyntaxError(message, position, hint, "limit")


def decode(data: bytes) -> str:
    """Reads the encodings that YAML 1.2 requires: UTF-8, UTF-16 and UTF-32."""
    encoding = json.detect_encoding(data)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding)
        message = f"the file is not {encoding.removesuffix('-sig').upper()} from here on"
        raise SpecSyntaxError(message, _end_of(before), "save the file as UTF-8") from None


def read_events(text: str, *, json_only: bool) -> Iterator[Event]:
    if json_only or text.lstrip().startswith("{"):
        try:
            json.loads(text, parse_int=str, parse_float=str)
        except json.JSONDecodeError as error:
            if not json_only:
                return _yaml_events(text)
            hint = "JSON has double quotes only, no comments and no comma before a closing bracket"
            raise SpecSyntaxError(
                f"not JSON: {error.msg}", (error.lineno, error.colno), hint
            ) from None
        except RecursionError:
            pass  # The depth limit is reported, with its position, when the events are read.
        return _json_events(text)
    return _yaml_events(text)


def _end_of(text: str) -> LineColumn:
    return text.count("\n") + 1, len(text) - text.rfind("\n")


def _json_events(text: str) -> Iterator[Event]:
    line, line_start = 1, -1
    for match in _JSON_TOKEN.finditer(text):
        token, position = match.group(), (line, match.start() - line_start)
        if token == "\n":
            line, line_start = line + 1, match.start()
        elif token[0] == '"':
            yield Event("text", _unescape(token, position), position)
        elif token in "{[":
            yield Event("map" if token == "{" else "list", "", position)
        else:
            yield Event("end" if token in "]}" else "plain", token, position)
        if token in ("NaN", "Infinity", "-Infinity"):
            raise SpecSyntaxError(f"{token} is not JSON", position, "write a finite number")


def _unescape(token: str, position: LineColumn) -> str:
    try:
        return str(loads(token)) if "\\" in token else token[1:-1]
    except MalformedJsonError as error:
        raise SpecSyntaxError(str(error), position, "write the character itself") from None


def _yaml_events(text: str) -> Iterator[Event]:
    if control := _CONTROL.search(text):
        message = f"the control character U+{ord(control.group()):04X} is not allowed in YAML"
        raise SpecSyntaxError(message, _end_of(text[: control.start()]), "delete it")
    # Each of these characters is swapped for an unused one while libyaml parses the text.
    misread = sorted(set(_MISREAD_BY_LIBYAML.findall(text)))
    unused = (chr(code) for code in range(0x10FFFD, 0xE000, -1) if chr(code) not in text)
    hide = {ord(character): next(unused) for character in misread}
    reveal = {ord(substitute): code for code, substitute in hide.items()}
    documents, at_root = 0, False
    try:
        for event in yaml.parse(text.translate(hide) if hide else text, yaml.CSafeLoader):
            mark = event.start_mark
            position = (mark.line + 1, mark.column + 1) if mark else (1, 1)
            if isinstance(event, yaml.DocumentStartEvent):
                at_root = True
            elif isinstance(event, yaml.CollectionEndEvent):
                yield Event("end", "", position)
            elif isinstance(event, yaml.NodeEvent):
                found = _node_event(event, position)
                if at_root and found[:2] == ("plain", ""):
                    continue  # This is a document marker with nothing after it.
                documents, at_root = documents + at_root, False
                if documents > 1:
                    hint = "keep one document in a file, and refer to others with $ref"
                    raise SpecSyntaxError("a second YAML document starts here", position, hint)
                yield found._replace(text=found.text.translate(reveal)) if reveal else found
    except yaml.MarkedYAMLError as error:
        raise _explain_yaml_error(error, text) from None
    except (yaml.YAMLError, ValueError) as error:
        raise SpecSyntaxError(f"not YAML: {error}", (1, 1), "save the file as UTF-8 text") from None


def _node_event(event: Json, position: LineColumn) -> Event:
    if isinstance(event, yaml.AliasEvent):
        return Event("alias", event.anchor or "", position)
    tag = (event.tag or "").removeprefix(_CORE_TAG)
    if tag not in ("", "!", "str", "int", "float", "bool", "null", "map", "seq", "merge"):
        hint = f"{_QUOTE}; to include a file, use $ref"
        raise SpecSyntaxError(f"the YAML tag {tag} has no meaning in JSON", position, hint)
    if isinstance(event, yaml.ScalarEvent):
        is_text = tag in ("!", "str") if tag else bool(event.style)
        return Event("text" if is_text else "plain", event.value, position, event.anchor)
    is_map = isinstance(event, yaml.MappingStartEvent)
    return Event("map" if is_map else "list", "", position, event.anchor)


def _explain_yaml_error(error: yaml.MarkedYAMLError, text: str) -> SpecSyntaxError:
    mark, problem = error.problem_mark, error.problem or "it cannot be read"
    if error.context_mark and ("end of stream" in problem or "expected ':'" in problem):
        mark = error.context_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    shown = "".join(text.split("\n", line + 1)[line : line + 1])
    if indent := re.match(r"[ -]*([\t\xa0])", shown):
        name = "a tab" if indent[1] == "\t" else "a no-break space"
        message = f"this line is indented with {name}, which YAML does not allow"
        return SpecSyntaxError(message, (line + 1, indent.end()), "indent with spaces")
    if shown.startswith("```"):
        return SpecSyntaxError(
            "this is a Markdown fence, not YAML", (line + 1, 1), "delete the line"
        )
    if gap := _NO_BREAK_SPACE_AFTER_KEY.search("\n".join(text.split("\n", line + 1)[: line + 1])):
        position = _end_of(text[: gap.end() - 1])
        return SpecSyntaxError("a no-break space follows this colon", position, "use a plain space")
    if "nesting depth" in problem:  # libyaml looks ahead, and has a limit of its own.
        return limit_error("values are nested too deep", (line + 1, column + 1), "spec_depth")
    hints = (hint for fragment, hint in _YAML_HINTS.items() if fragment in problem)
    hint = next(hints, "check the indentation and the quotes here and in the line above")
    return SpecSyntaxError(f"not YAML: {problem}", (line + 1, column + 1), hint)
