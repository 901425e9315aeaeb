import pytest

from support.fuzzing import NUMBER, carrying, document, operation

pytestmark = pytest.mark.slow


def test_rate_limits_and_idempotency_keys_cause_no_failure(workspace):
    guards = {"x-rate-limit": "12/hour", "x-idempotent": True}
    echo = operation("echo", {"200": carrying(NUMBER)}, NUMBER, **guards)
    workspace.spec("echo", document({"/echo": {"post": echo}}))
    workspace.handlers("echo", "async def echo(request, ctx):\n    return request.body\n")
    workspace.run("generate")
    assert "rate_limited" not in workspace.run("fuzz", "--examples", 5).output
    with workspace.serving() as served:
        remote = workspace.run("fuzz", "--examples", 5, "--url", served.base_url, "--allow-writes")
    assert "rate_limited" in remote.output
