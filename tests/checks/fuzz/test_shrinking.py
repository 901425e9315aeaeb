import json

import pytest

from support.fuzzing import document, operation

pytestmark = pytest.mark.slow


def test_a_failure_that_only_random_data_finds_is_shrunk(workspace):
    numbers = {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 1000}}
    workspace.spec("sums", document({"/sums": {"post": operation("add", body=numbers)}}))
    workspace.handlers(
        "sums",
        """
        async def add(request, ctx):
            assert len(set(request.body)) < 5
        """,
    )
    workspace.run("generate")
    done = workspace.run("fuzz", "--seed", 1, "--format", "json", expect=1)
    (failure,) = json.loads(done.stdout)["skills"][0]["operations"][0]["failures"]
    body = json.loads(failure["request"].partition("--data-raw")[2].strip(" '"))
    assert len(body) == 5
    assert max(body) < 10
    assert not json.loads(done.stdout)["skills"][0]["notes"]
