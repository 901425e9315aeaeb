"""The totals that gateways store for a shadow run, and their summary for a review."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, Self

from skillc.core.jsonvalue import Json, dumps, json_type

MAX_DIFFERENCES = 200
MAX_EXAMPLES = 20
_MAX_IN_SENTENCE = 12
_MASK = re.compile("<([a-z]+)(?::([0-9]{1,12}))?>")


@dataclass(frozen=True, order=True)
class Difference:
    """One way in which calls differ. It holds no value from any of them."""

    kind: Literal["status", "answer", "write_changed", "write_added", "write_dropped", "size"]
    effect: str = ""
    """The write's name."""
    place: str = ""
    """A JSON pointer with `*` for list items, or the two statuses, or a write's `definition`."""

    def __str__(self) -> str:
        return _phrase(self.kind, self.effect, [self.place])


@dataclass
class ShadowResults:
    compared: int = 0
    differing: int = 0
    skipped: int = 0
    """The chosen calls that were not compared, for lack of capacity or for their size."""
    differences: Counter[Difference] = field(default_factory=Counter)
    """The number of calls that showed each difference."""
    examples: list[Json] = field(default_factory=list)
    """Each has `call_id`, `operation` and `differences`, with masked `live` and `candidate`."""
    errors: list[str] = field(default_factory=list)
    """Why the candidate does not start."""

    def add_call(
        self, call_id: str, operation: str, found: dict[Difference, tuple[Json, Json]]
    ) -> None:
        """Keeps a call as an example if it is the first to show one of its differences."""
        self.compared += 1
        self.differing += bool(found)
        if len(self.examples) < MAX_EXAMPLES and found.keys() - self.differences.keys():
            shown = [
                asdict(difference) | {"live": live, "candidate": candidate}
                for difference, (live, candidate) in found.items()
            ]
            self.examples.append({"call_id": call_id, "operation": operation, "differences": shown})
        for difference in found:
            if difference in self.differences or len(self.differences) < MAX_DIFFERENCES:
                self.differences[difference] += 1

    def merge(self, other: Self) -> None:
        self.compared += other.compared
        self.differing += other.differing
        self.skipped += other.skipped
        self.differences += other.differences
        self.examples = [*self.examples, *other.examples][:MAX_EXAMPLES]
        self.errors = list(dict.fromkeys([*self.errors, *other.errors]))

    def as_json(self) -> dict[str, Json]:
        counted = [asdict(one) | {"calls": calls} for one, calls in self.differences.most_common()]
        return vars(self) | {"differences": counted}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        differences = {
            Difference(one["kind"], one["effect"], one["place"]): one["calls"]
            for one in stored["differences"]
        }
        return cls(**stored | {"differences": Counter(differences)})

    @property
    def summary(self) -> str:
        """A line like: 10,000 calls; 3 differ, at `/body/total`, and in `add_row`'s `cents`"""
        if not self.compared:
            return "no call was compared"
        calls = f"{self.compared:,} call{'' if self.compared == 1 else 's'}"
        if not self.differing:
            return f"{calls}; none differ"
        places: dict[tuple[str, str], list[str]] = {}
        for difference, _ in self.differences.most_common(_MAX_IN_SENTENCE):
            places.setdefault((difference.kind, difference.effect), []).append(difference.place)
        groups = sorted(places, key=lambda group: list(_PHRASES).index(group[0]))
        phrases = [_phrase(*group, places[group]) for group in groups]
        if len(self.differences) > _MAX_IN_SENTENCE:
            phrases.append("in other places")
        verb = "differs" if self.differing == 1 else "differ"
        return f"{calls}; {self.differing:,} {verb}, {_listed(phrases, ', and ')}"

    def lines(self) -> Iterator[str]:
        yield self.summary
        if self.skipped:
            yield f"skipped, under load or for their size: {self.skipped:,}"
        yield from (f"the candidate does not start: {error}" for error in self.errors)
        yield from (f"{calls:,} {one}" for one, calls in self.differences.most_common())
        for example in self.examples:
            yield f"call {example['call_id']} {example['operation']}"
            for one in example["differences"]:
                where = " ".join(filter(None, [one["kind"], one["effect"], one["place"]]))
                values = f"{dumps(one['live'])} -> {dumps(one['candidate'])}"
                yield f"  {where}: {values} ({what_differs(one)})"


def what_differs(example: Json) -> str:
    """Says how the two values of an example differ, which their masks may not show."""
    if example["kind"] in _WHOLE_DIFFERENCES:
        return _WHOLE_DIFFERENCES[example["kind"]]
    if example["place"] == "definition":
        return "statement differs"
    (old_type, old_length), (new_type, new_length) = map(
        _type_and_length, (example["live"], example["candidate"])
    )
    if "absent" in (old_type, new_type):
        return "added" if old_type == "absent" else "removed"
    if old_type != new_type and "enum" not in (old_type, new_type):
        return "type differs"
    if None not in (old_length, new_length) and old_length != new_length:
        return "length differs"
    return "value differs"


def _type_and_length(shown: Json) -> tuple[str, int | None]:
    """Reads a mask such as `<string:5>`, or looks at a value that is not masked."""
    if isinstance(shown, str) and (mask := _MASK.fullmatch(shown)):
        name, length = mask[1], int(mask[2]) if mask[2] else None
    else:
        name, length = json_type(shown), len(shown) if isinstance(shown, str) else None
    return "number" if name == "integer" else name, length


_WHOLE_DIFFERENCES = {
    "status": "status differs",
    "write_added": "write added",
    "write_dropped": "write dropped",
    "size": "far more data",
}


_PHRASES = {
    "status": "in status ({places})",
    "answer": "at {places}",
    "write_changed": "in `{effect}`'s {places}",
    "write_added": "by adding `{effect}`",
    "write_dropped": "by dropping `{effect}`",
    "size": "by handling far more data",
}


def _phrase(kind: str, effect: str, places: Sequence[str]) -> str:
    shown = [
        place if not place.startswith("/") else f"`{place[1:] if effect else place}`"
        for place in places
    ]
    return _PHRASES[kind].format(effect=effect, places=_listed(shown, " and "))


def _listed(items: Sequence[str], last_separator: str) -> str:
    return last_separator.join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
