"""`SkillClient` and `fuzz`, for the tests of a project's skills."""

from collections.abc import Collection, Mapping
from pathlib import Path
from types import TracebackType

from skillc.checks.fuzz import fuzz as fuzz_skills
from skillc.checks.fuzz.results import DEFAULT_EXAMPLES, FuzzOptions, as_text
from skillc.core.jsonvalue import Json
from skillc.core.project import Project
from skillc.devserver.scratch import ScratchServer, caller_headers
from skillc.effects.database.runtime.provider import database_of
from skillc.effects.llm.runtime.mock import MockModel
from skillc.effects.llm.runtime.provider import mock_model
from skillc.effects.upstream.runtime.mock import MockUpstream
from skillc.runtime.audit.records import CallRecord
from skillc.testing.control import ControlledClient
from skillc.testing.session import project_root


class CalledSkill:
    """The scratch database and the mocks of a skill that the tested one calls."""

    def __init__(self, server: ScratchServer, skill: str) -> None:
        self._server, self._resources = server, server.called[skill]
        self.upstreams: Mapping[str, MockUpstream] = self._resources.mocks

    @property
    def llm(self) -> MockModel:
        return mock_model(self._resources)

    def sql(self, sql: str, /, **params: object) -> list[dict[str, object]]:
        return self._server.run(database_of(self._resources).sql(sql, **params))


class SkillClient(ControlledClient):
    """An HTTP client for one skill that runs on a scratch database with mocked upstreams.

    Paths are the spec's own. Closing the client stops the skill and removes its database.
    A handler's exception is printed to stderr, which pytest shows for a failed test.
    """

    def __init__(
        self,
        skill: str,
        *,
        settings: Mapping[str, Json] | None = None,
        root: Path | None = None,
        user: str | None = None,
        claims: Mapping[str, Json] | None = None,
        postgres: bool = False,
    ) -> None:
        project = Project.find(root or project_root())
        server = ScratchServer(
            project, skill, settings=settings, prints_exceptions=True, postgres=postgres
        )
        server.start()
        super().__init__(server)
        self.act_as(user or self._server.caller.user_id, claims=claims)

    @property
    def upstreams(self) -> Mapping[str, MockUpstream]:
        """The mocks, by name. Script one with `.answer(operation, *outcomes)`; read `.calls`."""
        return self._server.resources.mocks

    @property
    def llm(self) -> MockModel:
        """The mock model. Script it with `.answer(name, *outcomes)`; read `.calls`."""
        return mock_model(self._server.resources)

    @property
    def skills(self) -> Mapping[str, CalledSkill]:
        """The skills that it calls, by id. They run their own handlers."""
        return {skill: CalledSkill(self._server, skill) for skill in self._server.called}

    @property
    def records(self) -> list[CallRecord]:
        """The masked log records of the calls so far, oldest first."""
        return list(self._server.records.values())

    def act_as(
        self,
        user: str,
        scopes: Collection[str] | None = None,
        *,
        claims: Mapping[str, Json] | None = None,
    ) -> None:
        """Later calls come from this user. Without `scopes`, the user holds every scope."""
        self.headers.update(caller_headers(user, scopes, claims))

    def sql(self, sql: str, /, **params: object) -> list[dict[str, object]]:
        """Runs any one statement on the scratch database, to seed or inspect it."""
        return self._server.run(database_of(self._server.resources).sql(sql, **params))

    def close(self) -> None:
        super().close()
        self._server.stop()

    def __exit__(
        self,
        exc_type: type[BaseException] | None = None,
        exc_value: BaseException | None = None,
        traceback: TracebackType | None = None,
    ) -> None:
        self.close()


def fuzz(
    *ids: str,
    seed: int = 0,
    examples: int = DEFAULT_EXAMPLES,
    mock: bool = False,
    root: Path | None = None,
) -> None:
    """Fuzzes these skills, or all, and raises AssertionError with the report if any fails."""
    __tracebackhide__ = True
    project = Project.find(root or project_root())
    reports = fuzz_skills(project, ids, FuzzOptions(seed, examples, mock))
    if not reports:
        raise AssertionError(f"there is no skill to fuzz in {project.specs}")
    if failed := [as_text(report) for report in reports if report.failures]:
        raise AssertionError("\n".join(failed))
