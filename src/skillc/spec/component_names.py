"""Names under `components` for whatever a document refers to."""

import hashlib
import re
import unicodedata
from collections.abc import Container

from skillc.spec.files import Origin

VALID_NAME = re.compile(r"[a-zA-Z0-9._-]+")

_HOLDERS = frozenset(
    {"$defs", "definitions", "schemas", "responses", "parameters", "requestBodies", "headers"}
    | {"examples", "links", "callbacks", "securitySchemes"}
)
_SILENT = frozenset({"components", "paths", "properties", "content", "schema", "x-skill"})
_LONGEST = 80


def name_for(target: Origin, taken: Container[str]) -> str:
    """The target's own name if it is free, else one that depends only on where the target is."""
    steps, stem = target.steps, target.source.path.stem
    start = max((i + 1 for i, step in enumerate(steps[:-1]) if step in _HOLDERS), default=0)
    own = _spelled([step for step in steps[start:] if step not in _SILENT] or steps[-1:] or [stem])
    place = "/".join((target.source.path.parent.name * (not steps), stem, *steps))
    digest = hashlib.sha256(place.encode()).hexdigest()
    if not own:
        own = f"Schema_{digest[:6]}"
    elif own in taken:
        outer = _spelled(list(steps[: max(start - 1, 0)][-1:]))
        own = _spelled([outer if outer not in _SILENT and outer else stem, own])
    name, length = own, 4
    while name in taken:
        name, length = f"{own}_{digest[:length]}{'_' * max(length - len(digest), 0)}", length + 1
    return name


def _spelled(words: list[str] | tuple[str, ...]) -> str:
    folded = unicodedata.normalize("NFKD", "_".join(words).replace("ß", "ss"))
    unaccented = "".join(c for c in folded if not unicodedata.combining(c))
    return "_".join(VALID_NAME.findall(unaccented))[-_LONGEST:]
