import pytest

from support.invoices import billing_service, invoice_project

pytestmark = pytest.mark.slow


def test_fuzzing_is_clean_and_touches_nothing_configured(tmp_path):
    with billing_service() as billing:
        workspace = invoice_project(tmp_path, billing)
        workspace.run("fuzz", "--seed", 1, "--examples", 5)
    assert billing.received_keys == []
    assert not (workspace.project.state / "data").exists()
