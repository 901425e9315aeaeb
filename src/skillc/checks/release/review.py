"""The review for an approver: how a released version differs from the one in service."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from difflib import unified_diff

from skillc.checks.scan.waivers import find_waivers
from skillc.compiler.diff import Change, Impact, compare
from skillc.core.diagnostics import counted, printable
from skillc.core.jsonvalue import Json, dumps, pointer
from skillc.registry import shadows
from skillc.registry.connection import Registry
from skillc.registry.log import calls
from skillc.registry.releases import approvals, checks, versions
from skillc.registry.releases.approvals import Signature
from skillc.registry.releases.bundle import BadBundle, Bundle, digest_of
from skillc.registry.releases.checks import StoredCheck
from skillc.registry.releases.status import VersionStatus, status_of
from skillc.runtime.db.connection import Row

_CALLS_SHOWN = 10
_CALLS_COUNTED = 1000


@dataclass(frozen=True)
class FileChange:
    file: str
    change: str
    """One of added, changed and removed."""
    diff: list[str]


@dataclass(frozen=True)
class Review:
    bundle: Bundle
    active: int | None
    in_service: int | None
    """The version that gateways serve. If none reports, it is the one that they would serve."""
    baseline: Bundle | None
    """The bundle of that version, unless it is this one or cannot be read."""
    state: VersionStatus
    signatures: list[Signature]
    check: StoredCheck | None
    contract: list[Change]
    effects: list[Change]
    code: list[FileChange]
    generated: list[FileChange]
    waivers: dict[str, list[str]]
    """The waivers under the keys added, kept and removed."""
    statuses: dict[int | None, int]
    attempts: Counter[str]
    """The actions of the latest staging calls."""
    calls: list[Row]
    shadow_runs: list[shadows.ShadowRun]
    """The latest shadow runs of this version, newest first."""

    @property
    def failed_calls(self) -> int:
        """The staging calls that got a 5xx, or no answer."""
        return sum(count for status, count in self.statuses.items() if (status or 500) >= 500)

    @property
    def staging_failure(self) -> str | None:
        total = counted(sum(self.statuses.values()), "staging call")
        if self.failed_calls:
            return f"{self.failed_calls} of {total} got a server error or no answer"
        if min((status or 0 for status in self.statuses), default=0) >= 400:
            return f"none of {total} succeeded"
        return None


def review(db: Registry, skill_id: str, version: int) -> Review:
    bundle = versions.require(db, skill_id, version)
    skill = status_of(db, skill_id)
    in_service = skill.baseline(version)
    is_other = in_service != version
    try:
        baseline = versions.load(db, skill_id, in_service) if in_service and is_other else None
    except BadBundle:  # A broken version must not hold up its replacement.
        baseline = None
    changes = compare(baseline.contract if baseline else None, bundle.contract)
    files = list(_file_changes(baseline.files if baseline else {}, bundle.files))
    before, after = waivers_in(baseline) if baseline else Counter[str](), waivers_in(bundle)
    staged = calls.Filter(skill_id=skill_id, version=version, staging=True)
    records = list(calls.read(db, staged, _CALLS_COUNTED))
    signatures = approvals.signatures(db, skill_id, version, bundle.digest)
    return Review(
        bundle=bundle,
        active=skill.active,
        in_service=in_service,
        baseline=baseline,
        state=skill.version(version),
        signatures=signatures,
        check=checks.load(db, skill_id, version, signatures),
        contract=[change for change in changes if change.impact != Impact.REVIEW],
        effects=[change for change in changes if change.impact == Impact.REVIEW],
        code=[change for change in files if not change.file.startswith("generated/")],
        generated=[change for change in files if change.file.startswith("generated/")],
        waivers={
            "added": sorted((after - before).elements()),
            "kept": sorted((after & before).elements()),
            "removed": sorted((before - after).elements()),
        },
        statuses=calls.count_by_status(db, staged),
        attempts=Counter(
            _describe_action(action) for record in records for action in record["actions"]
        ),
        calls=_calls_to_show(records),
        shadow_runs=shadows.runs(db, skill_id, version),
    )


def _calls_to_show(records: list[Row]) -> list[Row]:
    """Picks the latest calls, preferring those that succeeded or had effects."""
    ranked = sorted(
        records, key=lambda record: bool(record["actions"]) or (record["status"] or 0) < 400
    )
    return sorted(ranked[-_CALLS_SHOWN:], key=lambda record: record["time"])


def _describe_action(action: Row) -> str:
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
    # bytes.splitlines breaks lines where Python's parser does. str.splitlines breaks at more.
    return [line.decode(errors="backslashreplace") for line in data.splitlines()]


def waivers_in(bundle: Bundle) -> Counter[str]:
    """Lists waivers without line numbers, so that one that only moved does not count as new."""
    written = {
        k: v for k, v in bundle.files.items() if k.startswith(("skills/", "shared/", "sources/"))
    }
    found = Counter(
        f"scan {', '.join(waiver.rules)} in {waiver.file or waiver.location.path}: {waiver.reason}"
        for waiver in find_waivers(written)
    )
    for file, document in bundle.parsed.items():
        found.update(_lint_waivers(document, f"{file}#" if file else ""))
    found.update(_fuzz_waivers(bundle.contract.document["x-skill"].get("fuzz", {})))
    found.update(
        f"pyproject.toml {table}.{key} = {dumps(value)}"
        for table, settings in bundle.settings.items()
        for key, value in settings.items()
    )
    return found


def _fuzz_waivers(settings: Json) -> Iterator[str]:
    for check, reason in settings.get("skip_checks", {}).items():
        yield f"fuzz {check} for every operation: {reason}"
    for operation, waived in settings.get("waivers", {}).items():
        yield from (f"fuzz {check} for {operation}: {reason}" for check, reason in waived.items())


def _lint_waivers(node: Json, at: str) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(ignored := node.get("x-lint-ignore"), dict):
        yield from (f"lint {rule} at {at or '/'}: {reason}" for rule, reason in ignored.items())
    if isinstance(node, dict | list):
        for step, inner in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _lint_waivers(inner, at + pointer(step))


def as_text(review: Review, *, generated: bool) -> str:
    """`generated` shows the changes to generated files in full, and not only their names."""
    bundle = review.bundle
    sections = {
        "Contract": _contract(review),
        "Effects": (change.message for change in review.effects),
        "Code": _diffs(review.code, full=True),
        "Generated code": _diffs(review.generated, full=generated),
        "Libraries": library_changes(review),
        "Waivers": (
            f"{how}: {waiver}" for how, found in review.waivers.items() for waiver in found
        ),
        "Strictness": [strictness_text(review)],
        "Checks": _check(review.check),
        "Staging calls": _staging(review),
        "Shadow runs": (line for run in review.shadow_runs for line in run.lines()),
    }
    lines = [
        f"{bundle.skill_id} version {bundle.version}, {baseline_text(review)}",
        f"bundle {bundle.digest}",
        f"code_hash {bundle.code_hash}",
        *_signers(review),
    ]
    for title, content in sections.items():
        lines += ["", title, *(f"  {line}" for line in list(content) or ["none"])]
    return "\n".join(map(printable, lines))


def as_json(review: Review) -> dict[str, Json]:
    def changes(found: list[Change]) -> Json:
        return [{"rule": c.rule, "impact": c.impact.value, "message": c.message} for c in found]

    bundle, baseline = review.bundle, review.baseline
    return {
        "skill": bundle.skill_id,
        "version": bundle.version,
        "digest": bundle.digest,
        "code_hash": bundle.code_hash,
        "active": review.active,
        "compared_with": baseline and baseline.version,
        "approved_by": review.state.approved_by,
        "rejected": review.state.rejected and asdict(review.state.rejected),
        "signatures": [signature.as_json() for signature in review.signatures],
        "check": review.check and asdict(review.check),
        "contract": changes(review.contract),
        "effects": changes(review.effects),
        "code": list(map(asdict, review.code)),
        "generated": list(map(asdict, review.generated)),
        "libraries": {"before": baseline and baseline.libraries, "now": bundle.libraries},
        "waivers": review.waivers,
        "strict": {"before": baseline and baseline.contract.strict, "now": bundle.contract.strict},
        "staging": {
            "statuses": {str(status or "unfinished"): n for status, n in review.statuses.items()},
            "failed": review.failed_calls,
            "actions": dict(review.attempts),
            "latest": review.calls,
        },
        "shadow": [run.as_json() for run in review.shadow_runs],
    }


def baseline_text(review: Review) -> str:
    if review.in_service == review.bundle.version:
        return "shown whole, as it is the version that others are compared with"
    if review.in_service is None:
        active = f"the active version {review.active} does not start"
        return f"shown whole, as {'no version is active' if review.active is None else active}"
    name = f"the active version {review.active}"
    if review.in_service != review.active:
        name = f"version {review.in_service}, which callers get instead of the active one"
    if review.baseline:
        return f"compared with {name}"
    return f"shown whole, as there is no usable bundle of {name}"


def _contract(review: Review) -> Iterator[str]:
    if review.baseline is None:
        operations = review.bundle.contract.operations.values()
        yield from (
            f"new: {operation.name}, {operation.method} {operation.path}"
            for operation in operations
        )
    yield from (change.message for change in review.contract)


def _signers(review: Review) -> Iterator[str]:
    releases = [found for found in review.signatures if found.statement.action == "release"]
    yield from (f"release signed as {s.statement.person}, key {s.fingerprint}" for s in releases)
    if not releases:
        yield "release not signed"
    for name in review.state.approved_by:
        keys = [
            s.fingerprint
            for s in review.signatures
            if s not in releases and s.statement.person == name
        ]
        signed = f"key {', '.join(keys)}" if keys else "unsigned"
        note = review.state.approval_notes.get(name)
        yield f"already approved by {name}, {signed}{f': {note}' if note else ''}"
    if review.state.fault:
        yield f"this version {review.state.fault}"


def _check(stored: StoredCheck | None) -> Iterator[str]:
    if stored is None:
        yield "NO REPORT: this version was released without --check"
    elif stored.report is None:
        yield "NO REPORT: the stored one was changed after the release"
    else:
        signed = "signed with the release" if stored.is_signed else "unsigned"
        yield f"{stored.report.summary}, at {stored.time}, {signed}"
        yield from (f"  {s.name}: {s.status}; {s.summary}" for s in stored.report.stages)
        for found in stored.report.diagnostics:
            yield f"  {found['severity']}: {found['message']} [{found['rule']}]"


def _diffs(files: Iterable[FileChange], *, full: bool) -> Iterator[str]:
    for file in files:
        yield f"{file.change}: {file.file}"
        yield from (f"  {line.expandtabs(4)}" for line in file.diff if full)


def library_changes(review: Review) -> Iterator[str]:
    before, now = review.baseline.libraries if review.baseline else {}, review.bundle.libraries
    for name in sorted({*before, *now}):
        if name not in now:
            yield f"removed: {name} {before[name]}"
        elif before.get(name, now[name]) != now[name]:
            yield f"changed: {name} {now[name]}, from {before[name]}"
        else:
            yield f"{'kept' if name in before else 'added'}: {name} {now[name]}"


def strictness_text(review: Review) -> str:
    now = review.bundle.contract.strict
    words = {True: "strict", False: "NOT strict"}
    if review.baseline and review.baseline.contract.strict != now:
        other = "the active version" if review.in_service == review.active else "the served version"
        return f"{words[now]}; {other} is {words[not now]}"
    return words[now]


def _staging(review: Review) -> Iterator[str]:
    if not review.calls:
        return
    if review.staging_failure:
        yield f"FAILED: {review.staging_failure}"
    counts = (f"{n} with status {status or 'unknown'}" for status, n in review.statuses.items())
    yield ", ".join(counts)
    yield from (f"{count} times {action}" for action, count in sorted(review.attempts.items()))
    yield "the latest:"
    for call in review.calls:
        facts = (call[name] for name in ("time", "call_id", "user_id", "operation", "status"))
        yield "  " + " ".join(str(fact) for fact in facts if fact is not None)
        for action in call["actions"]:
            given = f" {dumps(action['input'])}" if action["input"] else ""
            yield f"    {_describe_action(action)}{given}"
