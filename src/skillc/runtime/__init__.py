"""Runs skills: what generated code and handlers import, the call pipeline, databases and masking.

Stored bundles import the names below on every later skillc, so none of them may go or change.
They load on first use, so that importing a skill's models does not load the call pipeline.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillc.core.wire.messages import File, Reply
    from skillc.core.wire.problems import Problem
    from skillc.effects.database.client import BaseDatabase
    from skillc.effects.llm.client import BaseLlm
    from skillc.effects.skill.client import BaseSkillClient
    from skillc.effects.upstream.client import BaseUpstream
    from skillc.runtime.effects.port import (
        ConstraintViolation,
        DatabaseError,
        DatabaseUnavailable,
        EffectError,
        EffectRefused,
        QueryTimeout,
        SkillForbidden,
        SkillTimeout,
        UnfitValue,
        UpstreamContractViolation,
        UpstreamError,
        UpstreamRefused,
        UpstreamResponse,
        UpstreamTimeout,
    )
    from skillc.runtime.handlers.binding import BaseResponse, Parameters, Skill
    from skillc.runtime.handlers.context import OMITTED, BaseContext
    from skillc.runtime.models.base import Fields, Model
    from skillc.runtime.models.members import Nullable
    from skillc.runtime.models.published import Published
    from skillc.runtime.models.scalars import InvalidValue, Number
    from skillc.runtime.models.typed import read_as

__all__ = [
    "OMITTED",
    "BaseContext",
    "BaseDatabase",
    "BaseLlm",
    "BaseResponse",
    "BaseSkillClient",
    "BaseUpstream",
    "ConstraintViolation",
    "DatabaseError",
    "DatabaseUnavailable",
    "EffectError",
    "EffectRefused",
    "Fields",
    "File",
    "InvalidValue",
    "Model",
    "Nullable",
    "Number",
    "Parameters",
    "Problem",
    "Published",
    "QueryTimeout",
    "Reply",
    "Skill",
    "SkillForbidden",
    "SkillTimeout",
    "UnfitValue",
    "UpstreamContractViolation",
    "UpstreamError",
    "UpstreamRefused",
    "UpstreamResponse",
    "UpstreamTimeout",
    "read_as",
]

# What models need comes first.
_MODULES = (
    "skillc.runtime.models.base",
    "skillc.runtime.models.members",
    "skillc.runtime.models.published",
    "skillc.runtime.models.scalars",
    "skillc.core.wire.messages",
    "skillc.core.wire.problems",
    "skillc.runtime.effects.port",
    "skillc.runtime.handlers.context",
    "skillc.runtime.handlers.binding",
)
_CLIENTS = {
    "BaseDatabase": "database",
    "BaseLlm": "llm",
    "BaseSkillClient": "skill",
    "BaseUpstream": "upstream",
}

# Type checkers would accept any name from a module with `__getattr__`.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        homes = [f"skillc.effects.{_CLIENTS[name]}.client"] if name in _CLIENTS else _MODULES
        for module in map(import_module, homes if name in __all__ else ()):
            if hasattr(module, name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
