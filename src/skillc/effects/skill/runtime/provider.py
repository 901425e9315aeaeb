"""Gives each call an executor for the other skills that it calls. Those own their connections."""

from skillc.effects.skill.runtime.executor import SkillExecutor
from skillc.runtime.effects.provider import ApiProvider
from skillc.runtime.effects.session import Executor, Session


class SkillProvider(ApiProvider):
    def executor(self, session: Session) -> Executor:
        return SkillExecutor(self.setup.contract, session)


PROVIDER = SkillProvider
