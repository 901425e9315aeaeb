"""Compares the outcomes of runs, without the ids, times and numbers that differ in any case."""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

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
    lines: list[str] = []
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


def rows_condition(found: View, allowed: list[View]) -> str:
    """Python for a saved test that is false for the found rows, and true for the allowed ones."""
    readings = dict(_readings([found, *allowed]))
    chosen: list[str] = []
    for index in range(1, len(allowed) + 1):
        differing = [code for code, values in readings.items() if values[index] != values[0]]
        if not set(differing) & set(chosen):
            chosen += differing[:1]
    options = [[readings[code][n] for code in chosen] for n in range(1, len(allowed) + 1)]
    if len(chosen) == 1:
        return f"{chosen[0]} in {_distinct([option[0] for option in options])!r}"
    return f"[{', '.join(chosen)}] in {_distinct(options)!r}" if chosen else "False"


def _readings(views: list[View]) -> Iterator[tuple[str, list[Json]]]:
    """Expressions that read a table without its new ids and times, and their value in each view."""
    for table in views[0]:
        rows = [[dict(row) for row in view[table].elements()] for view in views]
        cells = [cell for listed in rows for row in listed for cell in row.items()]
        varying = [name for name, text in cells if "<new id>" in text or "<time>" in text]
        stable = [name for name in dict(cells) if name not in varying]
        yield f"len(client.rows({table!r}))", list(map(len, rows))
        for names in [*([name] for name in stable), stable]:
            values = ([[json.loads(row[name]) for name in names] for row in one] for one in rows)
            code = f"client.rows({', '.join(map(repr, [table, *names]))})"
            yield code, [sorted(listed, key=repr) for listed in values]
        for name in dict.fromkeys(varying):
            nulls = [sum(row[name] == "null" for row in listed) for listed in rows]
            yield f"client.rows({table!r}, {name!r}).count([None])", nulls


def _distinct(values: list[Json]) -> list[Json]:
    return list({repr(value): value for value in values}.values())


def _shown(record: Record) -> str:
    return "(" + ", ".join(f"{name}={text}" for name, text in record) + ")"
