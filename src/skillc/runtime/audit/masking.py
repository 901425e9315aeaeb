"""Masks values for the log. A value counts as personal unless the spec says otherwise.

Every function takes any Python value, also a rejected one, and returns plain JSON of bounded size.
"""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from traceback import walk_tb

from skillc.core.contract.model import LOCATIONS, Api, Media, Operation, Parameter, essence
from skillc.core.jsonvalue import ABSENT, Json, descendants, json_type, pointer
from skillc.core.schema.allowance import with_allowance
from skillc.core.schema.issues import ValidationIssue
from skillc.core.schema.model import Schema, Schemas
from skillc.core.wire.messages import Arguments, File, Reply
from skillc.runtime.audit.policy import MAX_CHARACTERS, SCALARS, RedactionPolicy, policy_for

MAX_VALUES = 500
MAX_ITEMS = 20
MAX_MEMBERS = 100
MAX_DEPTH = 16
MAX_ISSUES = 20
# Stored records name the errors of effects under this module, so new records do too.
_LOGGED_MODULE = "skillc.effects.port"
MAX_FRAMES = 40
MAX_CAUSES = 8
ENUM = "<enum>"

_PATTERNS_SECONDS = 0.03
"""The time for matching patterns. After it, text that still needs a slow pattern is masked."""
_KINDS = {str: "string", bool: "boolean", int: "integer", dict: "object", list: "array"}
_SIZED = (str, list, dict, bytes)
_MAX_SHOWN_NUMBER = 10**MAX_CHARACTERS
_text_summary = lru_cache(maxsize=1024)("<string:{}>".format)


def mask(schema: Schema, value: Json, pii: bool | None = None) -> Json:
    """Masks a value by its schema. `pii` is an `x-pii` from outside the schema."""
    policy, listed = policy_for(schema), enum_texts(schema.schemas)
    if pii:
        return ENUM if policy.is_enum(value) else summary(value, listed)
    if type(value) is str and pii is None and policy.is_plain:
        return summary(value, listed)
    return _Masker(listed).by_one(policy, pii is False, value, 0)


@lru_cache(maxsize=256)
def enum_texts(schemas: Schemas) -> frozenset[str]:
    """The strings that any `enum` or `const` of the spec lists.

    Their length would give them away, also where a handler passes one on as a plain string.
    """
    nodes = (node for node in descendants(schemas.document) if isinstance(node, dict))
    listed = [node[key] for node in nodes for key in ("enum", "const") if key in node]
    return frozenset(value for value in descendants(listed) if isinstance(value, str))


def summary(value: object, listed: Collection[str] = ()) -> str | None:
    """Describes a value by its type and length. A string in `listed` gets no length."""
    if type(value) is str:
        return "<string>" if value in listed else _text_summary(len(value))
    if isinstance(value, File):
        return f"<file:{len(value.content)}>"
    if isinstance(value, _SIZED):
        return f"<{'bytes' if isinstance(value, bytes) else _kind(value)}:{len(value)}>"
    return None if value is None else f"<{_kind(value)}>"


def mask_arguments(operation: Operation, arguments: Arguments) -> Json:
    masked: dict[str, Json] = {}
    for location in LOCATIONS:
        if given := getattr(arguments, location):
            masked[location] = _parameters(operation.parameters_in(location), given)
    if arguments.body is not ABSENT:
        body = arguments.body if arguments.form is ABSENT else arguments.form
        masked["body"] = _body(operation.body_content, arguments.media_type, body)
    return masked


def mask_reply(operation: Operation, reply: Reply) -> Json:
    """Masks the headers and the body. The status has a field of its own in a record."""
    response = operation.response_for(reply.status) if isinstance(reply.status, int) else None
    masked: dict[str, Json] = {}
    if reply.headers:
        masked["headers"] = _parameters(response.headers if response else (), reply.headers)
    if reply.body is not None:
        content = response.content if response else ()
        body = masked["body"] = _body(content, reply.media_type, reply.body)
        if isinstance(body, dict) and body.get("code") == ENUM and reply.status >= 400:
            body["code"] = _error_code(content, reply.body["code"])
    return masked


def mask_issues(api: Api, issues: Sequence[ValidationIssue]) -> Json:
    """Masks validation issues. A location keeps only the keys that the spec declares."""
    known, listed = _vocabulary(api), enum_texts(api.schemas)

    def masked_location(issue: ValidationIssue) -> str:
        path = issue.path[: 2 * MAX_DEPTH]
        return pointer(
            *(s if isinstance(s, int) or s in known else f"<key{_length(s, listed)}>" for s in path)
        )

    return [
        {"location": masked_location(issue), "rule": issue.rule, "message": issue.message[:1000]}
        for issue in issues[:MAX_ISSUES]
    ]


def mask_exception(error: BaseException) -> Json:
    """Describes an exception by its type, frames (innermost last) and causes, without values."""
    first, *causes = map(_exception, _with_causes(error))
    return first | {"causes": causes} if causes else first


def exception_messages(error: BaseException) -> list[str]:
    """The real messages of what `mask_exception` lists, in its order. They are not for the log."""
    texts = (_message(link)[:2000] for link in _with_causes(error))
    return [text.encode(errors="backslashreplace").decode() for text in texts]


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # noqa: BLE001 - __str__ may be a handler's code.
        return ""


def _with_causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    for current in chain:
        cause = current.__cause__ or (None if current.__suppress_context__ else current.__context__)
        grouped = current.exceptions if isinstance(current, BaseExceptionGroup) else ()
        for inner in (*grouped[:MAX_CAUSES], cause):
            if inner is not None and len(chain) <= MAX_CAUSES:
                chain += [] if any(inner is seen for seen in chain) else [inner]
    return chain


def _exception(error: BaseException) -> dict[str, Json]:
    frames = list(walk_tb(error.__traceback__))[-MAX_FRAMES:]
    # A handler can raise skillc's exceptions too, with any message.
    raised_in = str(frames[-1][0].f_globals.get("__name__")) if frames else ""
    kind, text = type(error), _message(error)
    is_effect_error = kind.__module__ == "skillc.runtime.effects.port"
    is_ours = is_effect_error and raised_in.startswith("skillc.")
    module = _LOGGED_MODULE if is_effect_error else kind.__module__
    return {
        "type": f"{module}.{kind.__qualname__}".removeprefix("builtins.")[:200],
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


_Candidates = list[tuple[RedactionPolicy, bool]]
"""Each policy that may apply to a value, and whether an `x-pii: false` stands above it."""


class _Masker:
    _left = MAX_VALUES
    _patterns_end = 0.0

    def __init__(self, listed: Collection[str]) -> None:
        self._listed = listed

    def value(self, candidates: _Candidates, value: Json, depth: int) -> Json:
        if len(candidates) == 1:
            return self.by_one(*candidates[0], value, depth)
        return self._by_all(candidates, value, depth)

    def by_one(self, policy: RedactionPolicy, public: bool, value: Json, depth: int) -> Json:
        """Masks a value by one policy. For the usual cases, this is much faster than `_by_all`."""
        kind = type(value)
        if public:
            pass
        elif kind is dict:
            return self._object(policy, value, depth)
        elif kind is list:
            return self._array(policy, value, depth)
        elif kind in SCALARS and policy.is_unmarked:
            self._left -= 1
            return ENUM if policy.is_enum(value) else summary(value, self._listed)
        return self._by_all([(policy, public)], value, depth)

    def _object(self, policy: RedactionPolicy, value: dict[str, Json], depth: int) -> Json:
        size, own = len(value), policy
        if policy.unions and not policy.private:
            own = policy.only_branch(value) or policy
        is_small = size < self._left and size < MAX_MEMBERS and depth < MAX_DEPTH
        if not (is_small and own.is_plain_object and own.names.issuperset(value)):
            return self._by_all([(policy, False)], value, depth)
        masked, members, listed = value.copy(), own.members, self._listed
        self._left -= 1 + size
        for key, member in value.items():
            kind, below = type(member), members[key]
            if kind is str and below.is_plain:
                masked[key] = "<string>" if member in listed else _text_summary(len(member))
            elif kind is int and below.is_plain:
                masked[key] = "<integer>"
            elif kind is float and below.is_plain and math.isfinite(member):
                masked[key] = "<integer>" if member.is_integer() else "<number>"
            elif member is not None:
                self._left += 1
                masked[key] = self.by_one(below, False, member, depth + 1)
        return masked

    def _array(self, policy: RedactionPolicy, value: list[Json], depth: int) -> Json:
        if not (policy.is_plain_array and depth < MAX_DEPTH and self._left > 0):
            return self._by_all([(policy, False)], value, depth)
        self._left -= 1
        below, items = policy.first_item, []
        for item in value[:MAX_ITEMS]:
            if self._left <= 0:
                break
            if type(item) is dict:
                items.append(self._object(below, item, depth + 1))
            else:
                items.append(self.by_one(below, False, item, depth + 1))
        return _with_count(items, value)

    def _by_all(self, candidates: _Candidates, value: Json, depth: int) -> Json:
        self._left -= 1
        kind = _kind(value)
        resolved = _resolve_unions(candidates, value, kind)
        if resolved is None or value is None:
            return self._hidden(candidates, value)
        if type(value) in SCALARS:
            is_shown = self._in_time(_is_public, resolved, value)
            return _shortened(value, kind) if is_shown else self._hidden(resolved, value)
        if any(not public and policy.is_enum(value) for policy, public in resolved):
            return ENUM
        if depth == MAX_DEPTH or self._left < 0:
            return summary(value)
        if not any(
            kind in policy.types and (public or policy.describes_members)
            for policy, public in resolved
        ):
            return summary(value)
        resolved = [(policy, public and kind in policy.types) for policy, public in resolved]
        return (self._items if kind == "array" else self._members)(resolved, value, depth + 1)

    def _hidden(self, candidates: _Candidates, value: Json) -> Json:
        is_enum = any(policy.is_enum(value) for policy, _ in candidates)
        return ENUM if is_enum else summary(value, self._listed)

    def _items(self, candidates: _Candidates, value: Json, depth: int) -> Json:
        items = [
            self.value([(policy.item(index), public) for policy, public in candidates], item, depth)
            for index, item in enumerate(value[:MAX_ITEMS])
            if self._left > 0
        ]
        return _with_count(items, value)

    def _members(self, candidates: _Candidates, value: Json, depth: int) -> Json:
        masked: dict[str, Json] = {}
        for number, (key, member) in enumerate(islice(value.items(), MAX_MEMBERS), 1):
            if self._left <= 0 or type(key) is not str:
                break
            below = [(policy.member(key), public) for policy, public in candidates]
            allowed = [candidate for candidate in below if not candidate[0].impossible]
            is_declared = any(key in policy.names for policy, _ in candidates)
            is_shown = is_declared or (allowed and self._in_time(_shows_key, candidates, key))
            name = key if is_shown else f"<key {number}{_length(key, self._listed)}>"
            masked[name] = self.value(allowed or below, member, depth)
        return masked | {"<more>": more} if (more := len(value) - len(masked)) else masked

    def _in_time(self, check: Callable[..., Json], *arguments: object) -> Json:
        """Runs a check within the time for patterns, which all checks of one value share."""
        now = time.monotonic()
        self._patterns_end = self._patterns_end or now + _PATTERNS_SECONDS
        return with_allowance(self._patterns_end - now, check, *arguments)


def _with_count(items: list[Json], whole: list[Json]) -> list[Json]:
    return [*items, f"<{more} more>"] if (more := len(whole) - len(items)) else items


def _resolve_unions(candidates: _Candidates, value: Json, kind: str) -> _Candidates | None:
    """The candidates with their unions resolved, or None where nothing may be shown."""
    resolved: _Candidates = []
    for policy, public in candidates:
        if policy.private or kind == "other":
            return None
        if not policy.unions:
            resolved.append((policy, public or policy.public))
        elif alternatives := policy.alternatives(value, kind):
            resolved += (
                (alternative, public or alternative.public) for alternative in alternatives
            )
        else:
            return None
    return resolved if len(resolved) == 1 else list(dict.fromkeys(resolved))


def _length(key: str, listed: Collection[str]) -> str:
    return "" if key in listed else f":{len(key)}"


def _is_public(candidates: _Candidates, scalar: Json) -> bool:
    return all(public and (one.lists(scalar) or one.fits(scalar)) for one, public in candidates)


def _shortened(value: Json, kind: str) -> Json:
    if kind == "string":
        return (
            value if len(value) <= MAX_CHARACTERS else f"{value[:MAX_CHARACTERS]}{summary(value)}"
        )
    if type(value) is Decimal and int(value.as_tuple().exponent) < -MAX_CHARACTERS:
        return summary(value)
    return value if -_MAX_SHOWN_NUMBER < value < _MAX_SHOWN_NUMBER else summary(value)


def _shows_key(candidates: _Candidates, key: str) -> bool:
    resolved = _resolve_unions(
        [(policy.keys, public) for policy, public in candidates], key, "string"
    )
    return resolved is not None and len(key) <= MAX_CHARACTERS and _is_public(resolved, key)


def _kind(value: object) -> str:
    if kind := _KINDS.get(type(value)):
        return kind
    if type(value) is float and math.isfinite(value):
        return "integer" if value.is_integer() else "number"
    is_finite = type(value) is Decimal and value.is_finite() and value.adjusted() < 10_000
    return json_type(value) if is_finite or value is None else "other"


def _parameters(declared: Sequence[Parameter], given: Mapping[str, Json]) -> Json:
    if not isinstance(given, dict):
        return summary(given)
    masked: dict[str, Json] = {}
    for one in declared:
        if one.name in given:
            masked[one.name] = mask(one.schema, given[one.name], one.pii)
    if len(masked) == len(given) <= MAX_MEMBERS:
        return masked
    known = {parameter.name: parameter for parameter in declared}
    known |= {
        name.lower(): parameter
        for name, parameter in known.items()
        if parameter.location == "headers"
    }
    masked = {}
    for number, (key, value) in enumerate(islice(given.items(), MAX_MEMBERS), 1):
        name = str(key)
        if parameter := known.get(name) or known.get(name.lower()):
            masked[parameter.name] = mask(parameter.schema, value, parameter.pii)
        else:
            masked[f"<key {number}:{len(name)}>"] = summary(value)
    return masked


def _body(content: Sequence[Media], media_type: str | None, body: Json) -> Json:
    if len(content) == 1:
        return mask(content[0].schema, body)
    wanted = essence(media_type) if isinstance(media_type, str) else None
    named = [media for media in content if essence(media.media_type) == wanted]
    candidates = [(policy_for(media.schema), False) for media in named or content]
    if not candidates:
        return summary(body)
    return _Masker(enum_texts(content[0].schema.schemas)).value(candidates, body, 0)


def _error_code(content: Sequence[Media], code: Json) -> Json:
    """Shows a listed error code, which says why a call failed, unless it is marked personal."""
    policies = [policy_for(media.schema).member("code") for media in content]
    is_listed = type(code) in SCALARS and any(policy.may_list(code) for policy in policies)
    return code if is_listed and not any(policy.private for policy in policies) else ENUM


@lru_cache(maxsize=256)
def _vocabulary(api: Api) -> frozenset[str]:
    names = {*LOCATIONS, "body", "status", "media_type", "params", "rows"}
    for node in descendants(api.document):
        if isinstance(node, dict):
            for keyword in ("properties", "required", "headers", "params", "columns"):
                if isinstance(node.get(keyword), dict | list):
                    names.update(name for name in node[keyword] if isinstance(name, str))
            if "in" in node and isinstance(node.get("name"), str):
                names.add(node["name"])
    return frozenset(names)
