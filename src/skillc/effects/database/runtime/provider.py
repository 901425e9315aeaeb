"""Gives each call of a skill an executor for the skill's database."""

from collections.abc import Iterable, Iterator

from skillc.core.contract.effects import Effect
from skillc.core.contract.model import Contract
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.effects.database.declaration import QueryEffect
from skillc.effects.database.runtime.executor import DatabaseExecutor
from skillc.effects.database.runtime.pools import POOL_SIZE, SkillDatabase
from skillc.runtime.audit.masking import mask
from skillc.runtime.audit.subjects import subjects_in
from skillc.runtime.effects.provider import Provider, Setup
from skillc.runtime.effects.resources import Resources
from skillc.runtime.effects.session import Executor, Session


class DatabaseProvider(Provider):
    also_performs = ("transaction",)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.database = SkillDatabase(setup)

    @staticmethod
    def variables(contract: Contract) -> Iterable[str]:
        return "database_url", "database_url_file", POOL_SIZE

    def executor(self, session: Session) -> Executor:
        return DatabaseExecutor(self.database, session)

    async def problems(self) -> list[str]:
        problems, self.warnings = await self.database.problems()
        self.setup.notices.extend(self.warnings)
        return problems

    async def aclose(self) -> None:
        await self.database.aclose()

    @staticmethod
    def masked(effect: Effect, arguments: Json) -> Json:
        assert isinstance(effect, QueryEffect)
        params = effect.query.params
        return {name: mask(params[name], arguments[name]) for name in params.keys() & arguments}

    @staticmethod
    def subjects(effect: Effect, payload: Json, *, is_answer: bool) -> Iterator[str]:
        assert isinstance(effect, QueryEffect)
        rows = payload if isinstance(payload, list) else [payload]
        for key, schema in (effect.query.columns if is_answer else effect.query.params).items():
            yield from subjects_in(
                [schema], *(row.get(key) for row in rows if isinstance(row, dict))
            )


PROVIDER = DatabaseProvider


def database_of(resources: Resources) -> SkillDatabase:
    provider = resources.providers.get("query")
    if not isinstance(provider, DatabaseProvider):
        raise SkillcError(f"{resources.contract.skill_id} has no database")
    return provider.database
