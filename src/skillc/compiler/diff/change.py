"""One difference between two versions of a contract."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from skillc.compiler.diff.rules import RULES
from skillc.core.diagnostics import Diagnostic, Severity
from skillc.core.jsonvalue import Json, dumps
from skillc.core.schema.views import Direction

_PLACES_NAMED = 3


class Impact(StrEnum):
    BREAKING = "breaking"
    POSSIBLY_BREAKING = "possibly breaking"
    REVIEW = "review"
    """Breaks no caller, but someone should see it."""
    SAFE = "safe"


def breaking_if(condition: bool) -> Impact:
    return Impact.BREAKING if condition else Impact.SAFE


@dataclass(frozen=True)
class Witness:
    """A request that only the old version accepts, or a response that only the new one does."""

    value: Json
    direction: Direction

    def __str__(self) -> str:
        if self.direction == "request":
            return f"witness, accepted before and refused now: {shown(self.value, 500)}"
        return f"witness, refused before and allowed now: {shown(self.value, 500)}"


@dataclass(frozen=True)
class Change:
    rule: str
    impact: Impact
    place: str
    """In words, such as `createNote request body at /text`. Empty for the whole skill."""
    what: str
    pointer: str
    """Points into the new contract. For a removed part, it points to the former parent."""
    affected: str = ""
    """Who is affected, if it breaks."""
    witness: Witness | None = None
    also: tuple[str, ...] = ()
    """Other places that share the changed part."""

    @property
    def breaks(self) -> bool:
        return self.impact in (Impact.BREAKING, Impact.POSSIBLY_BREAKING)

    @property
    def message(self) -> str:
        text = ": ".join(filter(None, (self.impact, self.place, self.what)))
        if self.breaks and self.affected:
            text += (
                f"; {'breaks' if self.impact is Impact.BREAKING else 'may break'} {self.affected}"
            )
        if self.also:
            more = len(self.also) - _PLACES_NAMED
            named = ", ".join(self.also[:_PLACES_NAMED])
            text += f" (also in {named}{f' and {more} more' if more > 0 else ''})"
        return text

    @property
    def hint(self) -> str:
        advice = RULES[self.rule].hint if self.breaks else ""
        return "; ".join(filter(None, (advice, str(self.witness or ""))))

    def diagnostic(self) -> Diagnostic:
        """The change as a diagnostic. It has no location, and ignores version numbers."""
        severity: Severity = "warning" if self.breaks else "note"
        return Diagnostic(self.rule, self.message, None, severity, self.hint)


def merged(changes: Iterable[Change]) -> list[Change]:
    """Merges equal changes to a shared part into one, and sorts the most severe first."""
    groups: dict[tuple[str, ...], list[Change]] = {}
    for change in changes:
        groups.setdefault(
            (change.rule, change.impact, change.what, change.pointer, change.affected), []
        ).append(change)
    found = []
    for first, *others in groups.values():
        also = dict.fromkeys(other.place for other in others if other.place != first.place)
        found.append(replace(first, also=tuple(also)))
    return sorted(found, key=severity_rank)


def severity_rank(change: Change) -> int:
    """A sort key that is lowest for the most severe change."""
    return list(Impact).index(change.impact)


def shown(value: Json, width: int = 80) -> str:
    text = dumps(value)
    return text if len(text) <= width else f"{text[:width]}... ({len(text)} characters)"


def transition(name: str, old: str | None, new: str | None) -> str:
    if old is None or new is None:
        return f"{name} {new} was added" if old is None else f"{name} {old} was removed"
    return f"{name} changed" if old == new else f"{name} went from {old} to {new}"
