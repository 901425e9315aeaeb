"""The base class of each client in `ctx.skills`."""

from skillc.effects.upstream.client import BaseUpstream


class BaseSkillClient(BaseUpstream):
    _kind = "skill"
