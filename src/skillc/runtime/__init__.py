"""The names that handlers and generated code import.

Stored bundles import these on every later skillc, so none of them may go or change.
"""

from skillc.core.wire.messages import File, Reply
from skillc.core.wire.problems import Problem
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
from skillc.runtime.handlers.context import (
    OMITTED,
    BaseContext,
    BaseDatabase,
    BaseSkillClient,
    BaseUpstream,
)
from skillc.runtime.models.base import Fields, Model
from skillc.runtime.models.members import Nullable
from skillc.runtime.models.published import Published
from skillc.runtime.models.scalars import InvalidValue, Number
from skillc.runtime.models.typed import read_as

__all__ = [
    "OMITTED",
    "BaseContext",
    "BaseDatabase",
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
