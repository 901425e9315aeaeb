"""Compares the outcomes of runs, without the ids, times and numbers that differ in any case."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from skillc.checks.fuzz.simulation.database import Row, Snapshot
from skillc.checks.fuzz.simulation.history import Request, State, UpstreamWrite
from skillc.checks.fuzz.simulation.runner import Runner
from skillc.core.jsonvalue import Json

Record = tuple[tuple[str, str], ...]
"""A row or a request, as its names and their values in JSON."""
View = dict[str, Counter[Record]]

TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?")
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_RERUNS = 3
_DAY = 86400


class Comparison:
    """For runs that start from one state and make the same requests."""

    def __init__(self, runner: Runner, before: State, *requests: Request) -> None:
        self._runner, self._before = runner, before
        self._requested = " ".join(str(value) for one in requests for value in one.values)
        self._known = self._requested + "".join(str(row.stored) for row in before.data.rows)
        self._records: dict[tuple[Row, int], Record] = {}
        self.ignored: set[tuple[str, str]] = set()
        """The tables and columns that are left out. An upstream's operation counts as a table."""

    def ignore_what_varies(self, *runs: Callable[[], State]) -> None:
        """Repeats each run with other ids, times and sequences, and sees which columns follow."""
        for run in runs:
            usual = self._columns(run())
            for number in range(1, _RERUNS + 1):
                with self._runner.varied(number):
                    varied = self._columns(run())
                self.ignored |= {key for key in usual | varied if usual[key] != varied[key]}

    def rows(self, data: Snapshot) -> View:
        return {table: Counter(map(self._row, rows)) for table, rows in data.tables.items()}

    def _row(self, row: Row) -> Record:
        if (key := (row, len(self.ignored))) not in self._records:
            self._records[key] = self.record(row.table, row.values)
        return self._records[key]

    def sent(self, state: State) -> Counter[tuple[str, Record]]:
        """The writes since the start, of the kind that does its work again when it is repeated."""
        return Counter(
            (write.name, self.record(write.name, write.content))
            for write in self._writes(state)
            if write.method == "POST"
        )

    def record(self, table: str, values: Mapping[str, Json]) -> Record:
        kept = (item for item in values.items() if (table, item[0]) not in self.ignored)
        return tuple((name, self.text(value)) for name, value in kept)

    def text(self, value: Json) -> str:
        if type(value) in (int, float) and abs(value - time.time()) < _DAY:
            return '"<time>"'
        text = json.dumps(value, sort_keys=True)
        text = _UUID.sub(lambda found: found[0] if found[0] in self._known else "<new id>", text)
        return TIME.sub(lambda at: at[0] if at[0][:19] in self._requested else "<time>", text)

    def _writes(self, state: State) -> Iterable[UpstreamWrite]:
        return state.sent[len(self._before.sent) :]

    def _columns(self, state: State) -> dict[tuple[str, str], Counter[str]]:
        columns: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        records = [(row.table, row.values) for row in state.data.rows]
        for table, values in records + [(one.name, one.content) for one in self._writes(state)]:
            for name, value in values.items():
                columns[table, name][self.text(value)] += 1
        return columns


def difference(found: View, expected: View) -> list[str]:
    """Lines that say how the tables differ."""
    lines = []
    for table, rows in found.items():
        extra = list((rows - expected[table]).elements())
        missing = list((expected[table] - rows).elements())
        for row in extra[:3]:
            if len(extra) == len(missing):
                other = max(missing, key=lambda other: len(set(other) & set(row)))
                changed = zip(row, other, strict=True)
                lines += (f"{table}.{a[0]} is {a[1]}, not {b[1]}" for a, b in changed if a != b)
            else:
                lines.append(f"{table} has the row {_shown(row)}")
        if len(extra) != len(missing):
            lines += (f"{table} lacks the row {_shown(row)}" for row in missing[:3])
    return lines


def distance(found: View, expected: View) -> int:
    return sum(
        (rows - expected[t]).total() + (expected[t] - rows).total() for t, rows in found.items()
    )


def rows_assertion(found: View, allowed: list[View]) -> str:
    """A test's assertion on one table that the found rows fail and each allowed view passes."""
    for table, rows in found.items():
        views = [rows, *(view[table] for view in allowed)]
        cells = [cell for view in views for row in view for cell in row]
        varying = {name for name, text in cells if "<new id>" in text or "<time>" in text}
        names = [name for name in dict(cells) if name not in varying]
        for columns in [*([name] for name in names), names] if names else ():
            projected = [
                sorted(
                    ([json.loads(dict(row)[c]) for c in columns] for row in v.elements()), key=repr
                )
                for v in views
            ]
            if projected[0] not in projected[1:]:
                options = list({repr(one): one for one in projected[1:]}.values())
                arguments = ", ".join(map(repr, [table, *columns]))
                return f"assert client.rows({arguments}) in {options!r}"
    return ""


def _shown(record: Record) -> str:
    return "(" + ", ".join(f"{name}={text}" for name, text in record) + ")"
