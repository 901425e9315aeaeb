"""`x-lint-ignore`: a rule does not apply to an object and what is in it, for a given reason."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.diagnostics import Rule, suggestion
from skillc.core.jsonvalue import pointer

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
        self._uses: dict[str, list[str]] = defaultdict(list)
        for kind, at, node, _ in spec.sites():
            if isinstance(node.get("$ref"), str):
                self._uses[node["$ref"][1:]].append(at)
            for rule_id, reason in node.get(_KEY, {}).items():
                scope = "" if kind in _WHOLE_SKILL else at
                self._waivers[rule_id, scope] = reason, at + pointer(_KEY, rule_id)
        self._rules = {rule_id for rule_id, _ in self._waivers}

    def reason(self, rule_id: str, at: str) -> str:
        """The reason for which the finding is waived, or "" if it is not."""
        scopes = self._scopes(rule_id, at) if rule_id in self._rules else []
        self._used.update((rule_id, scope) for scope in scopes)
        return "; ".join(dict.fromkeys(self._waivers[rule_id, scope][0] for scope in scopes))

    def _scopes(self, rule_id: str, at: str) -> list[str]:
        """The scope of the waiver that covers a place, or of those that cover all its uses."""
        scopes, places, followed = [], [at], set()
        for place in places:
            steps = place.split("/")
            around = ("/".join(steps[:length]) for length in range(len(steps), 0, -1))
            scope = next((prefix for prefix in around if (rule_id, prefix) in self._waivers), None)
            component = "/".join(steps[:4])
            if scope is not None:
                scopes.append(scope)
            elif not place.startswith("/components/"):
                return []
            elif component not in followed:
                followed.add(component)
                places += self._uses[component]
        return scopes

    def findings(
        self, known: Collection[str], ran: Collection[str]
    ) -> Iterator[tuple[Rule, Finding]]:
        """Reports unknown and unused waivers. Call it after the rules have run."""
        # A schema that is also referred to by its pointer is published twice, with its waiver.
        used = {self._spec.locate(self._waivers[key][1]) for key in self._used}
        for (rule_id, _), (_, at) in self._waivers.items():
            if rule_id not in known:
                hint = suggestion(rule_id, known)
                yield UNKNOWN, Finding(at, f"there is no rule {rule_id!r}", hint)
            elif rule_id in ran and self._spec.locate(at) not in used:
                yield UNUSED, Finding(at, f"{rule_id} finds nothing here")
