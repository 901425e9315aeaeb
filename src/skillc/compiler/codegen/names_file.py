"""Reads and writes names.json, which holds what one run of `generate` tells the next."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from skillc.compiler.codegen.writer import NAMES
from skillc.core.jsonvalue import dumps

_FORMAT = 1
_CONFLICT = re.compile(
    r"^<{7,}.*\n(?P<ours>(?s:.*?))(?:^\|{7,}(?s:.*?))?^={7,}\n(?P<theirs>(?s:.*?))^>{7,}.*\n?",
    re.MULTILINE,
)
# Taking one side of a conflict can leave a comma too many or too few at the end of a line.
_EXTRA_COMMA = re.compile(r",(?=\n\s*})")
_MISSING_COMMA = re.compile(r'(?<=["}])(?=\n\s*")')


@dataclass(frozen=True)
class RecordedNames:
    classes: dict[str, str] = field(default_factory=dict)
    """The class of each schema. A schema that is added later must not take one of these names."""
    former_handlers: dict[str, str] = field(default_factory=dict)
    """By method and path, the name that a handler had before its operation was renamed."""

    @classmethod
    def read(cls, folder: Path) -> "RecordedNames":
        """In a merge conflict, it keeps the names of both sides. Where they differ, ours wins."""
        names = cls()
        for side in ("ours", "theirs"):
            with suppress(OSError, ValueError, TypeError, AttributeError):
                text = _CONFLICT.sub(rf"\g<{side}>", (folder / NAMES).read_text("utf-8-sig"))
                record = json.loads(_MISSING_COMMA.sub(",", _EXTRA_COMMA.sub("", text)))
                _add_missing(names.classes, record.get("classes", {}))
                _add_missing(names.former_handlers, record.get("former_handlers", {}))
        return names

    def as_text(self) -> str:
        former = {"former_handlers": self.former_handlers} if self.former_handlers else {}
        return dumps({"format": _FORMAT, **former, "classes": self.classes}, indent=2) + "\n"


def _add_missing(names: dict[str, str], more: Mapping[str, object]) -> None:
    for key, name in more.items():
        if isinstance(name, str):
            names.setdefault(key, name)
