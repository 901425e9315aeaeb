"""Values as the log may keep them: personal unless the spec says otherwise.

Every function takes any Python value, also a rejected one, and returns plain JSON of bounded size.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from traceback import walk_tb

from skillc.audit.policy import SCALARS, Rule, redaction_policy
from skillc.contract.model import LOCATIONS, Api, Media, Operation, Parameter, essence
from skillc.jsonvalue import Json, descendants, json_type, pointer
from skillc.schema.issues import ValidationIssue
from skillc.schema.model import Schema, Schemas
from skillc.wire.messages import ABSENT, Arguments, Reply

MAX_VALUES = 500
MAX_ITEMS = 20
MAX_MEMBERS = 100
MAX_DEPTH = 16
MAX_CHARACTERS = 256
MAX_ISSUES = 20
MAX_FRAMES = 40
MAX_CAUSES = 8

_KINDS = {str: "string", bool: "boolean", int: "integer", dict: "object", list: "array"}
_SIZED = (str, list, dict, bytes)
_MAX_SHOWN_NUMBER = 10**MAX_CHARACTERS


def mask(schemas: Schemas, schema: Schema, value: Json, pii: bool | None = None) -> Json:
    """`pii` is an `x-pii` from outside the schema. Work is kept by the identity of `schema`."""
    if pii:
        return summary(value)
    return _Walk().value([(redaction_policy(schemas).root(schema), pii is False)], value, 0)


def summary(value: object) -> str | None:
    """The type and the length."""
    if isinstance(value, _SIZED):
        return f"<{'bytes' if isinstance(value, bytes) else _kind(value)}:{len(value)}>"
    return None if value is None else f"<{_kind(value)}>"


def mask_arguments(api: Api, operation: Operation, arguments: Arguments) -> Json:
    masked: dict[str, Json] = {
        place: _parameters(api, operation.parameters_in(place), given)
        for place in LOCATIONS
        if (given := arguments.at(place))
    }
    if arguments.body is not ABSENT:
        content = operation.body.content if operation.body else ()
        masked["body"] = _body(api, content, arguments.media_type, arguments.body)
    return masked


def mask_reply(api: Api, operation: Operation, reply: Reply) -> Json:
    """The headers and the body. The status has a place of its own in a record."""
    response = operation.response_for(reply.status) if isinstance(reply.status, int) else None
    masked: dict[str, Json] = {}
    if reply.headers:
        masked["headers"] = _parameters(api, response.headers if response else (), reply.headers)
    if reply.body is not None:
        content = response.content if response else ()
        masked["body"] = _body(api, content, reply.media_type, reply.body)
    return masked


def mask_issues(api: Api, operation: Operation | None, issues: Sequence[ValidationIssue]) -> Json:
    """A location keeps the names that the spec has. Its other keys are the caller's text."""
    known = _vocabulary(api)

    def location(issue: ValidationIssue) -> str:
        path = issue.path[: 2 * MAX_DEPTH]
        return pointer(
            *(s if isinstance(s, int) or s in known else f"<key:{len(s)}>" for s in path)
        )

    return [
        {"location": location(issue), "rule": issue.rule, "message": issue.message[:1000]}
        for issue in issues[:MAX_ISSUES]
    ]


def mask_exception(error: BaseException) -> Json:
    """The type, the frames (innermost last) and the causes, without source text or values."""
    chain = [error]
    for each in chain:
        cause = each.__cause__ or (None if each.__suppress_context__ else each.__context__)
        grouped = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for inner in (*grouped[:MAX_CAUSES], cause):
            if inner is not None and len(chain) <= MAX_CAUSES:
                chain += [] if any(inner is seen for seen in chain) else [inner]
    first, *causes = map(_exception, chain)
    return first | {"causes": causes} if causes else first


def _exception(error: BaseException) -> dict[str, Json]:
    frames = list(walk_tb(error.__traceback__))[-MAX_FRAMES:]
    # A handler can make skillc's exceptions too, with any words.
    raised_in = str(frames[-1][0].f_globals.get("__name__")) if frames else ""
    kind = type(error)
    try:
        text = str(error)
    except Exception:  # noqa: BLE001 - __str__ may be a handler's code.
        text = ""
    is_ours = kind.__module__ == "skillc.effects.port" and raised_in.startswith("skillc.")
    return {
        "type": f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")[:200],
        "message": text[:1000] if is_ours else summary(text),
        "frames": [
            {
                "file": frame.f_code.co_filename[-300:],
                "line": line,
                "function": frame.f_code.co_name,
            }
            for frame, line in frames
        ],
    }


_Readings = list[tuple[Rule, bool]]
"""Each rule that may apply to a value, and whether an `x-pii: false` stands above it."""


class _Walk:
    def __init__(self) -> None:
        self._left = MAX_VALUES

    def value(self, readings: _Readings, value: Json, depth: int) -> Json:
        if len(readings) == 1:
            return self._by_one(*readings[0], value, depth)
        return self._by_all(readings, value, depth)

    def _by_one(self, rule: Rule, public: bool, value: Json, depth: int) -> Json:
        """The usual cases, at a fraction of the cost of `_by_all`, which gives the same."""
        kind = type(value)
        if rule.is_plain and not public:
            if kind in SCALARS:
                self._left -= 1
                return f"<string:{len(value)}>" if kind is str else summary(value)
            if (
                kind is dict
                and "object" in rule.types
                and 0 < len(value) < min(self._left, MAX_MEMBERS)
                and depth < MAX_DEPTH
                and rule.names.issuperset(value)
            ):
                self._left -= 1
                by_one, member, depth = self._by_one, rule.member, depth + 1
                return {k: by_one(member(k), False, inner, depth) for k, inner in value.items()}
        return self._by_all([(rule, public)], value, depth)

    def _by_all(self, readings: _Readings, value: Json, depth: int) -> Json:
        self._left -= 1
        kind = _kind(value)
        settled = _settle(readings, value, kind)
        if settled is None or value is None:
            return summary(value)
        if type(value) in SCALARS:
            return _scalar(settled, value, kind)
        if depth == MAX_DEPTH or self._left < 0:
            return summary(value)
        if all(rule.lists(value) and not rule.describes_members for rule, _ in settled):
            settled = [(rule, True) for rule, _ in settled]
        if not any(kind in r.types and (public or r.describes_members) for r, public in settled):
            return summary(value)
        settled = [(rule, public and kind in rule.types) for rule, public in settled]
        return (self._items if kind == "array" else self._members)(settled, value, depth + 1)

    def _items(self, readings: _Readings, value: Json, depth: int) -> Json:
        items = [
            self.value([(rule.item(index), public) for rule, public in readings], item, depth)
            for index, item in enumerate(value[:MAX_ITEMS])
            if self._left > 0
        ]
        return [*items, f"<{more} more>"] if (more := len(value) - len(items)) else items

    def _members(self, readings: _Readings, value: Json, depth: int) -> Json:
        masked: dict[str, Json] = {}
        for number, (key, member) in enumerate(islice(value.items(), MAX_MEMBERS), 1):
            if self._left <= 0 or type(key) is not str:
                break
            below = [(rule.member(key), public) for rule, public in readings]
            allowed = [each for each in below if not each[0].impossible]
            is_declared = any(key in rule.names for rule, _ in readings)
            is_shown = is_declared or (allowed and _shows_key(readings, key))
            name = key if is_shown else f"<key {number}:{len(key)}>"
            masked[name] = self.value(allowed or below, member, depth)
        return masked | {"<more>": more} if (more := len(value) - len(masked)) else masked


def _settle(readings: _Readings, value: Json, kind: str) -> _Readings | None:
    """The readings with their unions resolved, or None where nothing may be shown."""
    settled: _Readings = []
    for rule, public in readings:
        if rule.private or kind == "other":
            return None
        if not rule.unions:
            settled.append((rule, public or rule.public))
        elif alternatives := rule.alternatives(value, kind):
            settled += ((each, public or each.public) for each in alternatives)
        else:
            return None
    return settled if len(settled) == 1 else list(dict.fromkeys(settled))


def _scalar(readings: _Readings, value: Json, kind: str) -> Json:
    for rule, public in readings:
        if not (rule.lists(value) or (public and rule.fits(value))):
            return summary(value)
    if kind == "string":
        return (
            value if len(value) <= MAX_CHARACTERS else f"{value[:MAX_CHARACTERS]}{summary(value)}"
        )
    if type(value) is Decimal and int(value.as_tuple().exponent) < -MAX_CHARACTERS:
        return summary(value)
    return value if -_MAX_SHOWN_NUMBER < value < _MAX_SHOWN_NUMBER else summary(value)


def _shows_key(readings: _Readings, key: str) -> bool:
    settled = _settle([(rule.keys, public) for rule, public in readings], key, "string")
    return settled is not None and _scalar(settled, key, "string") is key


def _kind(value: object) -> str:
    if kind := _KINDS.get(type(value)):
        return kind
    if type(value) is float and math.isfinite(value):
        return "integer" if value.is_integer() else "number"
    is_finite = type(value) is Decimal and value.is_finite() and value.adjusted() < 10_000
    return json_type(value) if is_finite or value is None else "other"


def _parameters(api: Api, declared: Iterable[Parameter], given: Mapping[str, Json]) -> Json:
    if not isinstance(given, dict):
        return summary(given)
    known = {each.name: each for each in declared}
    known |= {name.lower(): each for name, each in known.items() if each.place == "headers"}
    masked: dict[str, Json] = {}
    for number, (key, value) in enumerate(islice(given.items(), MAX_MEMBERS), 1):
        name = str(key)
        if parameter := known.get(name) or known.get(name.lower()):
            masked[parameter.name] = mask(api.schemas, parameter.schema, value, parameter.pii)
        else:
            masked[f"<key {number}:{len(name)}>"] = summary(value)
    return masked


def _body(api: Api, content: Sequence[Media], media_type: str | None, body: Json) -> Json:
    wanted = essence(media_type) if isinstance(media_type, str) else None
    named = [each for each in content if essence(each.media_type) == wanted]
    book = redaction_policy(api.schemas)
    readings = [(book.root(each.schema), False) for each in named or content]
    return _Walk().value(readings, body, 0) if readings else summary(body)


@lru_cache(maxsize=256)
def _vocabulary(api: Api) -> frozenset[str]:
    names = {*LOCATIONS, "body", "status", "media_type", "params", "rows"}
    for node in descendants(api.document):
        if isinstance(node, dict):
            for keyword in ("properties", "required", "headers", "params", "columns"):
                if isinstance(node.get(keyword), dict | list):
                    names.update(each for each in node[keyword] if isinstance(each, str))
            if "in" in node and isinstance(node.get("name"), str):
                names.add(node["name"])
    return frozenset(names)
