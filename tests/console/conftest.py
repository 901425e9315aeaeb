import pytest

from support.registries import stock


@pytest.fixture
def url(tmp_path):
    """A registry in which `notes` has the approved versions 1 and 2, and the unapproved 3."""
    url = f"sqlite:///{tmp_path}/registry.db"
    stock(url, approved=(1, 2), unapproved=(3,))
    return url
