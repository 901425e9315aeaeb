"""Tells quickly that a file holds too many values, without building any of them."""

import re

import yaml

_SURROGATE_ESCAPE = re.compile(r"\\u[dD]")
# Where a nested collection in block style may start.
_BLOCK_STARTS = (
    # An entry that goes on in the next line, perhaps after an anchor or a comment; or "- - item".
    re.compile(r"[-?:](?:\n|[ \t]++(?=[\n&!#]|[-?:]\s))"),
    re.compile(r"\n *+(?:[-?:] ++)++(?![\[{])[^\n:]*+:"),  # - key: value
)
_EVENTS_AROUND_ROOT = 4


def has_more_values(text: str, limit: int) -> bool:
    """Whether YAML or JSON surely has more than `limit` keys and values. Aliases count as one.

    libyaml counts events without calling Python, far faster than they can be read. A collection
    has two events, so those that the text may hold are taken off.
    """
    if len(text) <= limit:
        return False
    try:
        # JSON may escape half of a surrogate pair, which libyaml refuses.
        parser = yaml.CSafeLoader(_SURROGATE_ESCAPE.sub(r"\\u0", text))
        events: int = parser.raw_parse() - _EVENTS_AROUND_ROOT
    except (yaml.YAMLError, ValueError):
        return False
    if not limit < events <= 2 * limit:
        return events > limit
    collections = 2 + text.count("[") + text.count("{")
    collections += sum(len(start.findall(text)) for start in _BLOCK_STARTS)
    return events - collections > limit
