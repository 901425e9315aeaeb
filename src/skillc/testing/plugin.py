"""The pytest plug-in. Outside a skillc project it does nothing."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from skillc.testing.session import project_roots

if TYPE_CHECKING:
    from skillc.testing.helpers import SkillClient


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Runs early, so that a conftest.py can import `generated` and `skills` too."""
    from skillc.core.errors import SkillcError
    from skillc.core.project import Project

    try:
        project = Project.find(early_config.rootpath)
    except SkillcError:
        return  # A test that needs the project gets this error when it asks for it.
    from skillc.devserver.imports import make_importable

    make_importable(project)
    project_roots.append(project.root)
    early_config.add_cleanup(lambda: project_roots.remove(project.root))


@pytest.fixture
def skill_client() -> Iterator[Callable[..., "SkillClient"]]:
    """Starts a skill on a scratch database with mocked upstreams, until the test ends."""
    from skillc.testing.helpers import SkillClient

    with ExitStack() as stack:

        def start(skill: str, **options: Any) -> SkillClient:
            client = SkillClient(skill, **options)
            stack.callback(client.close)
            return client

        yield start
