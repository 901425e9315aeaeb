import pytest
from hypothesis import HealthCheck, settings

from skillc.effects.scratch_postgres import INSTALL_HINT, ScratchPostgres, find_programs
from support.projects import Workspace, missing

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    if find_programs() is None:
        missing(INSTALL_HINT)
    with ScratchPostgres() as cluster:
        yield cluster


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()
