"""`SkillClient` fails steps and orders calls."""

import pytest

from skillc.core.errors import SkillcError
from skillc.testing import SkillClient
from support.planted import write_skill
from support.projects import Workspace

APPROVAL = "/teams/design/expenses/101/approval"
CLAIM = {"purpose": "Pens", "payee": "shop@example.com"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("control"))
    for skill in ("teams", "boards"):
        write_skill(workspace.root, skill)
    workspace.run("generate")
    return workspace.root


@pytest.fixture
def teams(root):
    with SkillClient("teams", root=root, user="mia") as client:
        yield client


def test_a_lost_reply_is_carried_out_and_a_failed_request_is_not(teams):
    teams.fail("mail.send")
    assert (teams.post(APPROVAL).status_code, teams.carried_out("mail.send")) == (502, 0)
    teams.lose_reply("mail.send")
    assert (teams.post(APPROVAL).status_code, teams.carried_out("mail.send")) == (502, 1)
    assert (teams.post(APPROVAL).status_code, teams.carried_out("mail.send")) == (204, 1)


def test_a_crash_keeps_what_was_committed_before_it(teams):
    teams.crash(before="add_expense")
    assert teams.post("/teams/design/expenses", json=CLAIM).status_code == 503
    assert (teams.rows("numbers", "latest"), len(teams.rows("expenses"))) == ([[103]], 2)


def test_the_second_call_runs_while_the_first_is_paused(teams):
    first, second = teams.overlap(
        lambda: teams.post(APPROVAL),
        lambda: teams.delete("/teams/design/expenses/101"),
        before="decide",
    )
    assert (first.status_code, second.status_code) == (409, 204)


def test_an_unknown_step_is_a_warning(teams):
    with pytest.warns(UserWarning, match="no step 'decid'.*decide"):
        teams.fail("decid")


@pytest.mark.parametrize("on_postgres", [False, True])
def test_a_pause_inside_a_transaction_holds_its_locks(root, request, on_postgres):
    if on_postgres:
        request.getfixturevalue("postgres")
    with SkillClient("boards", root=root, postgres=on_postgres) as client:
        cards = f"/boards/{client.post('/boards', json={'title': 'Plans'}).json()['id']}/cards"

        def add():
            return client.post(cards, json={"text": "Paint", "points": 1}).status_code

        for _ in range(3):
            add()
        if on_postgres:
            assert client.overlap(add, add, before="add_card") == (201, 409)
        else:
            with pytest.raises(SkillcError, match="postgres=True"):
                client.overlap(add, add, before="add_card")
