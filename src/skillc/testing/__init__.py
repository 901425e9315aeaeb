"""Helpers for the tests of a skillc project.

pytest imports this package at start-up in every project, so its names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillc.core.wire.messages import Reply
    from skillc.runtime.effects.port import UpstreamError, UpstreamTimeout
    from skillc.testing.helpers import SkillClient, fuzz

__all__ = ["Reply", "SkillClient", "UpstreamError", "UpstreamTimeout", "fuzz"]

_MODULES = {
    "Reply": "skillc.core.wire.messages",
    "SkillClient": "skillc.testing.helpers",
    "UpstreamError": "skillc.runtime.effects.port",
    "UpstreamTimeout": "skillc.runtime.effects.port",
    "fuzz": "skillc.testing.helpers",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
