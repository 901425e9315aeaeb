import pytest


@pytest.fixture(scope="session", autouse=True)
def shared_unicode_tables(tmp_path_factory):
    """Hypothesis would spend seconds building them again for each new project."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", str(tmp_path_factory.mktemp("hypothesis")))
        yield
