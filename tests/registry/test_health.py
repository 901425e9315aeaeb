"""A skill's state, and the figures of its calls."""

import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from skillc.registry import gateways
from skillc.registry.gateways import SkillState
from skillc.registry.health import health
from skillc.registry.location import opened
from skillc.registry.log.appender import Appender
from skillc.registry.log.traffic import totals_by_skill
from skillc.registry.releases import versions
from skillc.registry.releases.status import status_of
from skillc.runtime.audit.records import Action, CallRecord
from support.registries import stock

SERVING, OLD, NOTHING = (SkillState("notes", 2, serving) for serving in (2, 1, None))


@pytest.fixture
def db(url):
    stock(url, approved=(1, 2))
    with opened(url) as db:
        versions.activate(db, "notes", 2, "operator")
        yield db


def log(db, calls):
    """Oldest first. A call is its status, or its fields."""
    batch, start = {}, time.time() - 3000
    for number, call in enumerate(calls):
        fields = {"time": start + number, "skill_id": "notes", "version": 2}
        fields |= call if isinstance(call, dict) else {"status": call}
        batch[str(number)] = CallRecord(str(number), **fields), True
    Appender(None).append(db, batch)


def state(db):
    return health(db, status_of(db, "notes")).state


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([], "Serving"),
        ([200] * 30 + [500] + [200] * 5 + [422], "Healthy"),
        ([500], "Failing"),
        ([200] * 300 + [502, 504, 500], "Failing"),
        ([500] * 3 + [401] * 100, "Failing"),
        ([None] * 2, "Failing"),
        ([200, {"status": None, "time": time.time() + 3600}], "Healthy"),
        ([500] * 20 + [200] * 5, "Degraded"),
        ([200] + [422] * 20, "Refusing calls"),
        ([200] + [{"status": 500, "read_only": True}] * 5, "Healthy"),
        ([200] + [{"status": 500, "version": 1}] * 5, "Healthy"),
    ],
)
def test_the_latest_live_calls_of_the_served_version_decide(db, calls, expected):
    gateways.report(db, "a", [SERVING])
    log(db, calls) if calls else None
    assert state(db) == expected


def test_gateways_decide_before_calls_do(db):
    def silence(name):
        moment = (db.now() - timedelta(minutes=2)).isoformat()
        db.rows("UPDATE skillc_gateways SET seen_at = ? WHERE gateway_id = ?", moment, name)

    log(db, [200])
    assert state(db) == "Down"
    for first, second, expected in [
        (NOTHING, NOTHING, "Down"),
        (OLD, OLD, "Wrong version"),
        (SERVING, OLD, "Wrong version"),
        (SERVING, NOTHING, "Partly down"),
        (SERVING, SERVING, "Healthy"),
    ]:
        gateways.report(db, "a:80-0001", [first])
        gateways.report(db, "b:80-0002", [second])
        assert state(db) == expected
    silence("b:80-0002")
    assert state(db) == "Gateway lost"
    silence("a:80-0001")
    assert state(db) == "Down"
    gateways.report(db, "a:80-0003", [SERVING])
    gateways.report(db, "b:80-0004", [SERVING])
    assert state(db) == "Healthy"
    gateways.report(db, "b:80-0004", [SERVING], error="it cannot write the log")
    assert state(db) == "Failing"


def test_percentiles_are_of_the_calls_that_ran(db):
    durations = random.Random(1).sample(range(1, 98), 97)
    query = Action("query", "find", False)
    log(
        db,
        [
            *({"status": 200, "duration_ms": float(duration)} for duration in durations),
            {"status": 404, "duration_ms": 98.0, "output": {"status": 404}},
            {"status": 503, "duration_ms": 99.0, "actions": [query]},
            {"status": 504, "duration_ms": 10_049.0},
            {"status": 429, "duration_ms": 0.1, "call_count": 500},
            {"status": 503, "duration_ms": 0.1, "call_count": 500},
            {"status": 200, "duration_ms": 0.1, "replay_of": "0"},
            {"status": 200, "duration_ms": 0.1, "read_only": True},
            None,
        ],
    )
    now = datetime.now(UTC)
    found = totals_by_skill(db, now - timedelta(hours=1), now)["notes"]
    assert (found.calls, found.refused, found.failed, found.unfinished) == (1102, 501, 502, 1)
    assert [found.percentile_ms(share) for share in (50, 95, 100)] == [50, 95, 10_000]
