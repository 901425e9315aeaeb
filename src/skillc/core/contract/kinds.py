"""The list of the kinds of effect. Each has a folder in `skillc.effects`.

A kind's modules are imported by name and on first use. So the runtime does not import a kind's
compiler half, the sandbox does not import its executor, and a skill loads only the kinds it needs.
"""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from skillc.core.jsonvalue import Json


@dataclass(frozen=True)
class Kind:
    folder: str
    key: str
    """The key of `x-skill` that declares effects of this kind."""
    is_external: bool = True
    """Whether its effects reach another service, which can fail with a 502."""

    def has(self, module: str) -> bool:
        return find_spec(f"skillc.effects.{self.folder}.{module}") is not None

    def load(self, module: str, name: str) -> Any:
        return getattr(import_module(f"skillc.effects.{self.folder}.{module}"), name)


KINDS = {
    "query": Kind("database", "database", is_external=False),
    "upstream": Kind("upstream", "upstreams"),
    "skill": Kind("skill", "skills"),
    "llm": Kind("llm", "llm"),
}
"""By the name that `invoke` is given and that the log shows."""


def kinds_in(*documents: Json) -> dict[str, Kind]:
    """The kinds that any of these documents declares."""
    return {
        name: kind
        for name, kind in KINDS.items()
        if any(document["x-skill"].get(kind.key) for document in documents)
    }
