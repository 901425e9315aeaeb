import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from skillc.cli.main import main
from skillc.effects.database.runtime.scratch_postgres import (
    INSTALL_HINT,
    ScratchPostgres,
    find_programs,
)
from support.projects import Workspace, missing
from support.registries import SUPABASE, sql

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


@pytest.fixture(scope="session")
def reused_database(postgres):
    """A new one for every test would cost hundreds of files each."""
    return postgres.create_database()


@pytest.fixture
def empty_supabase(reused_database):
    sql(reused_database, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    sql(reused_database, f"GRANT USAGE ON SCHEMA public TO PUBLIC; {SUPABASE}")
    return reused_database


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/registry.db"
    return request.getfixturevalue("empty_supabase")


@pytest.fixture
def skillc(monkeypatch, capsys, tmp_path):
    """The command, in this process, which saves importing it for every step."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SKILLC_DATABASE_URL", raising=False)

    def run(*arguments, expect=0):
        monkeypatch.setattr(sys, "argv", ["skillc", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == expect, out + err
        return SimpleNamespace(stdout=out, stderr=err, output=out + err)

    return run


@pytest.fixture
def configured(url, skillc, monkeypatch):
    """The URL of the registry that commands use."""
    monkeypatch.setenv("SKILLC_DATABASE_URL", url)
    return url
