"""A file's bytes as text, and its text as a flat stream of YAML 1.2 or JSON events.

Events, unlike PyYAML's composer, need no recursion, and let reading stop at a limit.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import yaml

from skillc.jsonvalue import Json, MalformedJsonError, loads

Position = tuple[int, int]
"""Line and column, from 1."""


class Event(NamedTuple):
    kind: Literal["map", "list", "end", "text", "plain", "alias"]
    """`text` is a string; the type of a `plain` scalar follows from its spelling."""
    text: str
    position: Position
    anchor: str | None = None


class Unreadable(Exception):
    def __init__(self, message: str, position: Position, hint: str, rule: str = "syntax") -> None:
        self.message, self.position, self.hint, self.rule = message, position, hint, rule


_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Without a mark, the zero bytes around the first character tell (YAML 1.2, section 5.2).
_UNMARKED = (
    (rb"\0\0\0[^\0]", "utf-32-be"),
    (rb"[^\0]\0\0\0", "utf-32-le"),
    (rb"\0[^\0]", "utf-16-be"),
    (rb"[^\0]\0", "utf-16-le"),
)
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}\n]|[^\s,:\[\]{}]+')
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
# Text in YAML 1.2, but line breaks or faults to libyaml, which reads 1.1.
_MISREAD = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_NO_BREAK_GAP = re.compile(r"^ *[\w$-]+:\xa0(?=.*\n?.*\Z)", re.MULTILINE)
_CORE_TAG = "tag:yaml.org,2002:"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_QUOTE = "put the value in quotes"
_YAML_HINTS = {
    "mapping values are not allowed": "quote a value that holds ': ', or mend the indentation",
    "cannot start any token": _QUOTE,
    "alphabetic or numeric character": f"* and & start an alias and an anchor: {_QUOTE}",
    "escape": "in double quotes a backslash starts an escape: use single quotes",
    "end of stream": "close the quotes",
    "expected ',' or": "close the bracket, or quote a value that holds , [ ] { } or ': '",
}


def past_limit(message: str, position: Position, setting: str) -> Unreadable:
    hint = f"make the spec smaller, or raise {setting} under [tool.skillc.limits]"
    return Unreadable(message, position, hint, "limit")


def decode(data: bytes) -> str:
    """The text without a byte order mark, and with \\n for every line end."""
    marked = (name for mark, name in _MARKS if data.startswith(mark))
    unmarked = (name for start, name in _UNMARKED if re.match(start, data))
    encoding = next(marked, None) or next(unmarked, "utf-8")
    try:
        return _tidy(data.decode(encoding))
    except UnicodeDecodeError as error:
        before = _tidy(data[: error.start].decode(encoding, "replace"))
        message = f"the file is not {encoding.upper()} from here on"
        raise Unreadable(message, _end_of(before), "save the file as UTF-8") from None


def events(text: str, *, json_only: bool) -> Iterator[Event]:
    if json_only or text.lstrip().startswith("{"):
        try:
            json.loads(text, parse_int=str, parse_float=str)
        except json.JSONDecodeError as error:
            if not json_only:
                return _yaml_events(text)
            hint = "JSON has double quotes only, no comments and no comma before a closing bracket"
            raise Unreadable(f"not JSON: {error.msg}", (error.lineno, error.colno), hint) from None
        except RecursionError:
            pass  # The limit on depth is met, and reported, among the events.
        return _json_events(text)
    return _yaml_events(text)


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _end_of(text: str) -> Position:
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
            raise Unreadable(f"{token} is not JSON", position, "write a finite number")


def _unescape(token: str, position: Position) -> str:
    try:
        return str(loads(token)) if "\\" in token else token[1:-1]
    except MalformedJsonError as error:
        raise Unreadable(str(error), position, "write the character itself") from None


def _yaml_events(text: str) -> Iterator[Event]:
    if control := _CONTROL.search(text):
        message = f"the control character U+{ord(control.group()):04X} cannot stand in YAML"
        raise Unreadable(message, _end_of(text[: control.start()]), "delete it")
    misread = sorted(set(_MISREAD.findall(text)))
    unused = (chr(code) for code in range(0x10FFFD, 0xE000, -1) if chr(code) not in text)
    hide = {ord(character): next(unused) for character in misread}
    reveal = {ord(stand_in): code for code, stand_in in hide.items()}
    documents, at_root = 0, False
    try:
        for event in yaml.parse(text.translate(hide) if hide else text, _LOADER):
            mark = event.start_mark
            position = (mark.line + 1, mark.column + 1) if mark else (1, 1)
            if isinstance(event, yaml.DocumentStartEvent):
                at_root = True
            elif isinstance(event, yaml.CollectionEndEvent):
                yield Event("end", "", position)
            elif isinstance(event, yaml.NodeEvent):
                found = _node_event(event, position)
                if at_root and found[:2] == ("plain", ""):
                    continue  # A marker with nothing after it.
                documents, at_root = documents + at_root, False
                if documents > 1:
                    hint = "keep one document in a file, and refer to others with $ref"
                    raise Unreadable("a second YAML document starts here", position, hint)
                yield found._replace(text=found.text.translate(reveal)) if reveal else found
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    except (yaml.YAMLError, ValueError) as error:
        raise Unreadable(f"not YAML: {error}", (1, 1), "save the file as UTF-8 text") from None


def _node_event(event: Json, position: Position) -> Event:
    if isinstance(event, yaml.AliasEvent):
        return Event("alias", event.anchor or "", position)
    tag = (event.tag or "").removeprefix(_CORE_TAG)
    if tag not in ("", "!", "str", "int", "float", "bool", "null", "map", "seq", "merge"):
        hint = f"{_QUOTE}; to include a file, use $ref"
        raise Unreadable(f"the YAML tag {tag} has no meaning in JSON", position, hint)
    if isinstance(event, yaml.ScalarEvent):
        is_text = tag in ("!", "str") if tag else bool(event.style)
        return Event("text" if is_text else "plain", event.value, position, event.anchor)
    is_map = isinstance(event, yaml.MappingStartEvent)
    return Event("map" if is_map else "list", "", position, event.anchor)


def _explained(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    mark, problem = error.problem_mark, error.problem or "it cannot be read"
    if error.context_mark and ("end of stream" in problem or "expected ':'" in problem):
        mark = error.context_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    shown = "".join(text.split("\n", line + 1)[line : line + 1])
    if indent := re.match(r"[ -]*([\t\xa0])", shown):
        name = "a tab" if indent[1] == "\t" else "a no-break space"
        message = f"this line is indented with {name}, which YAML does not allow"
        return Unreadable(message, (line + 1, indent.end()), "indent with spaces")
    if shown.startswith("```"):
        return Unreadable("this is a Markdown fence, not YAML", (line + 1, 1), "delete the line")
    if gap := _NO_BREAK_GAP.search("\n".join(text.split("\n", line + 1)[: line + 1])):
        position = _end_of(text[: gap.end() - 1])
        return Unreadable("a no-break space follows this colon", position, "use a plain space")
    if "nesting depth" in problem:  # libyaml looks ahead, and has a limit of its own.
        return past_limit("values are nested too deep", (line + 1, column + 1), "spec_depth")
    hints = (hint for sign, hint in _YAML_HINTS.items() if sign in problem)
    hint = next(hints, "check the indentation and the quotes here and in the line above")
    return Unreadable(f"not YAML: {problem}", (line + 1, column + 1), hint)
