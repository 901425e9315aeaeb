"""Replays the history, to find changes to the tables that were made without their events."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime

from skillc.core.jsonvalue import Json
from skillc.registry import history, keys
from skillc.registry.connection import Registry, timestamp
from skillc.runtime.db.connection import Row


def disagreements(db: Registry) -> Iterator[str]:
    events = history.events(db)
    yield from _versions(db, events)
    yield from _keys(db, events)


def _versions(db: Registry, events: list[Row]) -> Iterator[str]:
    """Each fact is a skill, a version and what holds for it, in words."""
    expected: dict[tuple[str, int, str], bool] = {}
    for event in events:
        kind, actor, detail = event["event"], event["actor"], event["detail"]
        facts = {}
        if kind in ("adopted", "activated", "deactivated"):
            facts["active"] = kind == "activated" or (kind, event["note"]) == ("adopted", "active")
        if kind in ("approved", "withdrawn"):
            facts[f"approved by {actor}"] = kind == "approved" or detail.get("has_other_signature")
        if kind in ("signed", "withdrawn") and detail.get("key"):
            facts[_signed(detail.get("action", "approval"), actor, detail["key"])] = (
                kind == "signed"
            )
        expected |= {(event["skill_id"], event["version"], k): bool(v) for k, v in facts.items()}
    actual = {
        (row["skill_id"], row["version"], describe(row))
        for select, describe in _FACTS.items()
        for row in db.rows(f"SELECT skill_id, version, {select}")
    }
    for fact in sorted(actual ^ {fact for fact, holds in expected.items() if holds}, key=str):
        yield f"{fact[0]} version {fact[1]} is {'' if fact in actual else 'not '}{fact[2]}"


def _signed(action: str, person: str, key: str) -> str:
    return f"signed for its {action} as {person} with {key}"


_FACTS: dict[str, Callable[[Row], str]] = {
    "active_flag FROM skills WHERE active_flag": lambda _: "active",
    "approved_by FROM skillc_approvals": lambda row: f"approved by {row['approved_by']}",
    "action, signed_by, fingerprint FROM skillc_signatures": lambda row: _signed(
        row["action"], row["signed_by"], row["fingerprint"]
    ),
}


def _keys(db: Registry, events: list[Row]) -> Iterator[str]:
    """A key from format 1 has no event until it changes."""
    latest = {
        str(e["detail"].get("key_id")): e for e in events if str(e["event"]).startswith("key_")
    }
    upgraded = db.value("SELECT applied_at FROM skillc_format WHERE format = 2")
    for key in keys.list_all(db):
        event = latest.pop(key.key_id, None)
        if event is None and str(key.created_at) <= str(upgraded):
            continue
        if event is None or event["event"] == "key_deleted":
            yield f"the key {key.key_id} exists"
            continue
        for name, value in (asdict(key) | {"scopes": list(key.scopes)}).items():
            if _comparable(name, event["detail"].get(name)) != _comparable(name, value):
                yield f"the key {key.key_id} has the {name} {value}"
    for key_id, event in latest.items():
        if event["event"] != "key_deleted":
            yield f"the key {key_id} does not exist"


def _comparable(name: str, value: Json) -> Json:
    """PostgreSQL writes a time into JSON with the session's offset."""
    with suppress(ValueError, TypeError, OverflowError):
        return timestamp(datetime.fromisoformat(value)) if name.endswith("_at") else value
    return value
