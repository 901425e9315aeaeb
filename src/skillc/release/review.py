"""What an approver must see: how a released version differs from the active one."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import unified_diff

from skillc.db.connection import Row
from skillc.diff import Change, Impact, compare
from skillc.jsonvalue import Json, dumps, pointer
from skillc.registry import calls, versions
from skillc.registry.bundle import BadBundle, Bundle, digest_of
from skillc.registry.connection import Registry
from skillc.scan.waivers import find_waivers

CALLS_SHOWN = 10
CALLS_TALLIED = 1000


@dataclass(frozen=True)
class FileChange:
    file: str
    change: str
    """added, changed or removed."""
    diff: list[str]


@dataclass(frozen=True)
class Review:
    bundle: Bundle
    active: int | None
    baseline: Bundle | None
    """The active version's bundle, unless there is none or it cannot be read."""
    approved_by: list[str]
    contract: list[Change]
    effects: list[Change]
    code: list[FileChange]
    generated: list[FileChange]
    waivers: dict[str, list[str]]
    """Those that are added, kept and removed."""
    statuses: dict[int | None, int]
    attempts: Counter[str]
    """The actions of the latest staging calls."""
    calls: list[Row]


def review(db: Registry, skill_id: str, version: int) -> Review:
    bundle = versions.require(db, skill_id, version)
    active = versions.active_version(db, skill_id)
    try:
        baseline = None if active is None else versions.load(db, skill_id, active)
    except BadBundle:  # A broken active version must not hold up its replacement.
        baseline = None
    changes = compare(baseline.contract if baseline else None, bundle.contract)
    files = list(_file_changes(baseline.files if baseline else {}, bundle.files))
    before, after = _waivers(baseline) if baseline else Counter[str](), _waivers(bundle)
    staged = calls.Filter(skill_id=skill_id, version=version, staging=True)
    records = list(calls.read(db, staged, CALLS_TALLIED))
    return Review(
        bundle=bundle,
        active=active,
        baseline=baseline,
        approved_by=versions.approvers(db, bundle),
        contract=[each for each in changes if each.impact != Impact.REVIEW],
        effects=[each for each in changes if each.impact == Impact.REVIEW],
        code=[each for each in files if not each.file.startswith("generated/")],
        generated=[each for each in files if each.file.startswith("generated/")],
        waivers={
            "added": sorted((after - before).elements()),
            "kept": sorted((after & before).elements()),
            "removed": sorted((before - after).elements()),
        },
        statuses=calls.count_by_status(db, staged),
        attempts=Counter(describe(action) for each in records for action in each["actions"]),
        calls=_most_telling(records),
    )


def _most_telling(records: list[Row]) -> list[Row]:
    """The latest, but not a fuzzer's refused calls in place of those that did something."""
    ranked = sorted(records, key=lambda each: bool(each["actions"]) or (each["status"] or 0) < 400)
    return sorted(ranked[-CALLS_SHOWN:], key=lambda each: each["time"])


def describe(action: Row) -> str:
    marks = [word for word in ("writes", "simulated") if action.get(word)]
    return f"{action['kind']} {action['name']}: {', '.join([action['outcome'], *marks])}"


def _file_changes(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Iterator[FileChange]:
    for name in sorted({*old, *new}):
        if "/" in name and old.get(name) != new.get(name):
            change = "added" if name not in old else "changed" if name in new else "removed"
            before, after = _lines(old.get(name, b"")), _lines(new.get(name, b""))
            yield FileChange(name, change, list(unified_diff(before, after, lineterm=""))[2:])


def _lines(data: bytes) -> list[str]:
    if b"\0" in data:
        return [f"binary, {len(data)} bytes, SHA-256 {digest_of(data)}"]
    # Bytes split where Python's own parser does, and text at more characters than that.
    return [line.decode(errors="backslashreplace") for line in data.splitlines()]


def _waivers(bundle: Bundle) -> Counter[str]:
    """Without line numbers, so that a waiver which only moved is not new."""
    written = {k: v for k, v in bundle.files.items() if k.startswith(("skills/", "sources/"))}
    found = Counter(
        f"scan {', '.join(each.rules)} in {each.file or each.location.path}: {each.reason}"
        for each in find_waivers(written)
    )
    found.update(_lint_waivers(bundle.parsed, ""))
    found.update(
        f"pyproject.toml {table}.{key} = {dumps(value)}"
        for table, settings in bundle.settings.items()
        for key, value in settings.items()
    )
    return found


def _lint_waivers(node: Json, at: str) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(ignored := node.get("x-lint-ignore"), dict):
        yield from (f"lint {rule} at {at}: {reason}" for rule, reason in ignored.items())
    if isinstance(node, dict | list):
        for step, inner in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _lint_waivers(inner, at + pointer(step))
