"""A review as lines for a terminal, and as JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from skillc.diagnostics import printable
from skillc.diff import Change
from skillc.jsonvalue import Json, dumps
from skillc.release.review import FileChange, Review, describe


def as_text(review: Review, *, generated: bool) -> str:
    """`generated` shows the changes to generated files in full, and not only their names."""
    bundle = review.bundle
    sections = {
        "Contract": _contract(review),
        "Effects": map(_change, review.effects),
        "Code": _diffs(review.code, full=True),
        "Generated code": _diffs(review.generated, full=generated),
        "Waivers": (f"{how}: {each}" for how, found in review.waivers.items() for each in found),
        "Strictness": [_strictness(review)],
        "Staging calls": _staging(review),
    }
    lines = [
        f"{bundle.skill_id} version {bundle.version}, {_baseline(review)}",
        f"bundle {bundle.digest}",
        f"code_hash {bundle.code_hash}",
        *(f"already approved by {name}" for name in review.approved_by),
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
        "approved_by": review.approved_by,
        "contract": changes(review.contract),
        "effects": changes(review.effects),
        "code": list(map(asdict, review.code)),
        "generated": list(map(asdict, review.generated)),
        "waivers": review.waivers,
        "strict": {"before": baseline and baseline.contract.strict, "now": bundle.contract.strict},
        "staging": {
            "statuses": {str(status or "unfinished"): n for status, n in review.statuses.items()},
            "actions": dict(review.attempts),
            "latest": review.calls,
        },
    }


def _baseline(review: Review) -> str:
    if review.baseline:
        return f"compared with the active version {review.active}"
    if review.active is None:
        return "shown whole, as no version is active"
    return f"shown whole, as the active version {review.active} has no usable bundle"


def _contract(review: Review) -> Iterator[str]:
    if review.baseline is None:
        operations = review.bundle.contract.operations.values()
        yield from (f"new: {each.name}, {each.method} {each.path}" for each in operations)
    yield from map(_change, review.contract)


def _change(change: Change) -> str:
    return f"{change.impact.value}: {change.message}"


def _diffs(files: Iterable[FileChange], *, full: bool) -> Iterator[str]:
    for each in files:
        yield f"{each.change}: {each.file}"
        yield from (f"  {line.expandtabs(4)}" for line in each.diff if full)


def _strictness(review: Review) -> str:
    now = review.bundle.contract.strict
    words = {True: "strict", False: "NOT strict"}
    if review.baseline and review.baseline.contract.strict != now:
        return f"{words[now]}; the active version is {words[not now]}"
    return words[now]


def _staging(review: Review) -> Iterator[str]:
    if not review.calls:
        return
    counts = (f"{n} with status {status or 'unknown'}" for status, n in review.statuses.items())
    yield ", ".join(counts)
    yield from (f"{count} times {action}" for action, count in sorted(review.attempts.items()))
    yield "the latest:"
    for call in review.calls:
        facts = (call[name] for name in ("time", "call_id", "user_id", "operation", "status"))
        yield "  " + " ".join(str(fact) for fact in facts if fact is not None)
        for action in call["actions"]:
            given = f" {dumps(action['input'])}" if action["input"] else ""
            yield f"    {describe(action)}{given}"
