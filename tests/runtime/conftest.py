"""A client for the `skill` that a test module defines, with handlers that echo the request."""

import pytest

from support.skills import Always, client_for


@pytest.fixture
def handlers():
    return Always()


@pytest.fixture
def client(skill, handlers):
    with client_for(skill, handlers) as client:
        yield client
