"""The names that handlers and generated code import.

Stored bundles import these on every later skillc, so none of them may go or change.
"""

from skillc.effects.port import (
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
from skillc.runtime.binding import BaseResponse, Parameters, Skill
from skillc.runtime.context import OMITTED, BaseContext, BaseDatabase, BaseSkillClient, BaseUpstream
from skillc.runtime.members import Nullable
from skillc.runtime.models import Fields, Model
from skillc.runtime.published import Published
from skillc.runtime.scalars import InvalidValue, Number
from skillc.runtime.typed import read_as
from skillc.wire.messages import File, Reply
from skillc.wire.problems import Problem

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
