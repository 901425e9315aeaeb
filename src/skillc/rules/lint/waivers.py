"""`x-lint-ignore`: a rule does not apply to an object and what is in it, for a given reason."""

from collections.abc import Collection, Iterator

from skillc.diagnostics import suggestion
from skillc.jsonvalue import pointer
from skillc.rules.record import Finding, Rule
from skillc.spec.model import Spec

UNKNOWN = Rule(
    "unknown-waiver",
    "A waiver that names no rule waives nothing.",
    "use the id that the finding shows in brackets",
)
UNUSED = Rule(
    "unused-waiver",
    "A waiver that is no longer needed would hide the next finding in its place.",
    "remove it, or move it to where the finding points",
    "warning",
)

_KEY = "x-lint-ignore"
_WHOLE_SKILL = ("document", "info", "skill")


class Waivers:
    def __init__(self, spec: Spec) -> None:
        # By rule and scope: the reason, and the pointer of the waiver.
        self._waivers: dict[tuple[str, str], tuple[str, str]] = {}
        self._used: set[tuple[str, str]] = set()
        self._spec = spec
        for kind, at, node, _ in spec.sites():
            for rule_id, reason in node.get(_KEY, {}).items():
                scope = "" if kind in _WHOLE_SKILL else at
                self._waivers[rule_id, scope] = reason, at + pointer(_KEY, rule_id)

    def reason(self, rule_id: str, at: str) -> str:
        """Why the finding is waived, or nothing."""
        while (rule_id, at) not in self._waivers:
            if not at:
                return ""
            at = at.rpartition("/")[0]
        self._used.add((rule_id, at))
        return self._waivers[rule_id, at][0]

    def findings(
        self, known: Collection[str], ran: Collection[str]
    ) -> Iterator[tuple[Rule, Finding]]:
        """Of the waivers themselves, once the rules have run."""
        # A schema that is also referred to by its pointer is published twice, with its waiver.
        used = {self._spec.locate(self._waivers[each][1]) for each in self._used}
        for (rule_id, _), (_, at) in self._waivers.items():
            if rule_id not in known:
                hint = suggestion(rule_id, known)
                yield UNKNOWN, Finding(at, f"there is no rule {rule_id!r}", hint)
            elif rule_id in ran and self._spec.locate(at) not in used:
                yield UNUSED, Finding(at, f"{rule_id} finds nothing here")
