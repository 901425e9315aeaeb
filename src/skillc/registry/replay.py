"""Replays the history, to find changes to the tables that were made without their events."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from skillc.core.jsonvalue import Json, loads
from skillc.registry import history, keys
from skillc.registry.connection import Registry, timestamp
from skillc.registry.releases import approvals, versions
from skillc.registry.releases.bundle import BadBundle
from skillc.runtime.db.connection import Row

_Fact = tuple[str, int, str]
"""A skill, a version, and a phrase that is true of that version, such as "active"."""

_ROW, _BUNDLE = "in the table skills", "stored with a bundle"
_UNLIKE = "unlike in the history"
_SIGNER = "action, signed_by, fingerprint"


def disagreements(db: Registry) -> Iterator[str]:
    events = history.events(db)
    yield from _versions(db, events)
    yield from (f"{message}, {_UNLIKE}" for message in _key_disagreements(db, events))


def _versions(db: Registry, events: list[Row]) -> Iterator[str]:
    expected, stored = _recorded(events), list(_stored(db))
    found = {fact: f"is not {fact[2]}" for fact in expected.keys() - dict(stored).keys()}
    for fact, values in stored:
        if fact not in expected:
            found[fact] = f"is {fact[2]}"
        elif changed := _changed(expected[fact], values):
            found[fact] = f"is {fact[2]} with another {' and '.join(changed)}"
    for fact in sorted(found, key=str):
        yield f"{fact[0]} version {fact[1]} {found[fact]}, {_UNLIKE}"
    named = {fact[:2] for fact in found}
    for (skill_id, version, what), _ in stored:
        if what == _BUNDLE and (skill_id, version) not in named:
            yield from _damage(db, skill_id, version)


def _changed(recorded: Row, stored: Row) -> list[str]:
    """The columns that differ, among those that the event recorded. Older events have fewer."""
    return [
        name
        for name, value in stored.items()
        if name in recorded and _comparable(name, recorded[name]) != _comparable(name, value)
    ]


def _recorded(events: list[Row]) -> dict[_Fact, Row]:
    """The facts that hold after these events, each with the values that they recorded."""
    facts: dict[_Fact, Row] = {}
    for event in events:
        for what, values in _fact_changes(event).items():
            fact = event["skill_id"], event["version"], what
            if values is None:
                facts.pop(fact, None)
            elif event["event"] != "sealed":
                facts[fact] = values
            elif fact in facts:  # A later seal must not excuse a change.
                facts[fact] = values | facts[fact]
    return facts


def _fact_changes(event: Row) -> dict[str, Row | None]:
    """The facts that an event makes true, with their values, and those that it ends, with None."""
    actor, detail = event["actor"], event["detail"]
    signed = _signed(detail.get("action", "approval"), actor, detail.get("key"))
    match event["event"], detail:
        case "adopted", _:
            return {_ROW: {}, "active": {} if event["note"] == "active" else None}
        case "registered", _:
            return {_ROW: {}}
        case "released", _:
            return {_BUNDLE: {}}
        case "sealed", {"row": dict(row), "bundle": dict(bundle), "approvals": dict(given)}:
            people = {_approved(name): one for name, one in given.items() if isinstance(one, dict)}
            return {_ROW: row, _BUNDLE: bundle, **people}
        case "activated" | "deactivated" as kind, _:
            return {"active": {} if kind == "activated" else None}
        case "approved", _:
            return {_approved(actor): detail}
        case "signed", _:
            return {signed: detail}
        case "withdrawn", {"has_other_signature": True}:
            return {signed: None}
        case "withdrawn", _:
            return {signed: None, _approved(actor): None}
        case "checked", _:
            return {"checked": detail}
    return {}


def _stored(db: Registry) -> Iterator[tuple[_Fact, Row]]:
    def rows(columns: str, table: str) -> Iterator[tuple[tuple[str, int], Row]]:
        for row in db.rows(f"SELECT skill_id, version, {columns} FROM {table}"):
            yield (row.pop("skill_id"), row.pop("version")), row

    for key, row in rows("active_flag", "skills"):
        yield (*key, _ROW), history.row_values(db, *key)
        if row["active_flag"]:
            yield (*key, "active"), {}
    for key, row in rows("digest", "skillc_bundles"):
        yield (*key, _BUNDLE), row
    for key, row in rows("approved_by, digest, approved_at", "skillc_approvals"):
        yield (*key, _approved(row["approved_by"])), row
    for key, row in rows(f"{_SIGNER}, statement, signature", "skillc_signatures"):
        values = {"signature": history.hash_of(row["statement"], row["signature"])}
        yield (*key, _signed(row["action"], row["signed_by"], row["fingerprint"])), values
    for key, row in rows("report", "skillc_checks"):
        yield (*key, "checked"), {"report": history.hash_of(row["report"])}


def _damage(db: Registry, skill_id: str, version: int) -> Iterator[str]:
    """Reports a bundle that does not match its digest, and signatures that are not valid."""
    try:
        digest = versions.require(db, skill_id, version).digest
    except BadBundle as error:
        yield str(error)
        return
    valid = {
        (one.statement.action, one.statement.person, one.fingerprint)
        for one in approvals.signatures(db, skill_id, version, digest)
    }
    select = f"SELECT {_SIGNER} FROM skillc_signatures WHERE skill_id = ? AND version = ?"
    for row in db.rows(select, skill_id, version):
        if tuple(row.values()) not in valid:
            yield f"{skill_id} version {version} is {_signed(*row.values())}, but not validly"


def _approved(person: str) -> str:
    return f"approved by {person}"


def _signed(action: str, person: str, key: str | None) -> str:
    return f"signed for its {action} as {person} with {key}"


def _key_disagreements(db: Registry, events: list[Row]) -> Iterator[str]:
    """Compares each key with its latest event. A key from format 1 has none until it changes."""
    latest = {
        str(e["detail"].get("key_id")): e for e in events if str(e["event"]).startswith("key_")
    }
    upgraded = db.value("SELECT applied_at FROM skillc_format WHERE format = 2")
    columns = f"{keys.COLUMNS}, substr(key_hash, 1, 32) AS hash_prefix"
    for key in db.rows(f"SELECT {columns} FROM skillc_keys ORDER BY created_at, key_id"):
        name, event = f"the key {key['key_id']}", latest.pop(key["key_id"], None)
        try:
            key |= {column: loads(key[column]) for column in ("scopes", "claims")}
        except (ValueError, TypeError):
            yield f"{name} has scopes or claims that are not JSON"
            continue
        if event is None and str(key["created_at"]) <= str(upgraded):
            continue
        if event is None or event["event"] == "key_deleted":
            yield f"{name} exists"
        else:
            for column in _changed(event["detail"], key):
                yield f"{name} has the {column} {key[column]}"
    for key_id, event in latest.items():
        if event["event"] != "key_deleted":
            yield f"the key {key_id} does not exist"


def _comparable(name: str, value: Json) -> Json:
    """PostgreSQL writes a time into JSON with the session's offset."""
    with suppress(ValueError, TypeError, OverflowError):
        return timestamp(datetime.fromisoformat(value)) if name.endswith("_at") else value
    return value
