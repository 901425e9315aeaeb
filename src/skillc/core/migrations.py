"""Knows how migration tools name, order and divide their files."""

import re
from pathlib import Path

_FLYWAY = re.compile(r"(?:(?P<kind>[VBU])(?P<version>\d+(?:[._]\d+)*)|R)__.*\.sql")
_NUMBER = re.compile(r"\d+")
_DATE = re.compile(r"20\d{6}")
_IN_OWN_FOLDER = ("migration.sql", "up.sql")
_STEP = re.compile(
    r"^[ \t]*--[ \t]*(?:migrate:|\+goose[ \t]+|\+migrate[ \t]+)(up|down)\b",
    re.IGNORECASE | re.MULTILINE,
)
_REGISTRY = re.compile(r"(--.*\n|\n)*-- (skillc's registry, format \d|code_hash: [0-9a-f]{64}\n)")


def migration_files(folder: Path) -> list[Path]:
    """The files that a tool would apply to an empty database, in its order."""
    found = sorted(
        path
        for path in folder.rglob("*.sql")
        if not any(part.startswith(".") for part in path.parts[len(folder.parts) :])
    )
    if flyway := [(name, path) for path in found if (name := _FLYWAY.fullmatch(path.name))]:
        return _in_flyway_order(flyway)
    ups = {path.name.removesuffix("up.sql") for path in found if path.name.endswith("up.sql")}
    named = {
        path.parts[len(folder.parts)]: path
        for path in found
        if path.parent == folder or (path.parents[1] == folder and path.name in _IN_OWN_FOLDER)
        if not (path.name.endswith(".down.sql") or _is_counterpart(path.name, ups))
    }
    # Beside numbered files, the tools ignore the others, such as seed.sql.
    names = [name for name in named if _NUMBER.match(name)] or list(named)
    return [named[name] for name in sorted(names, key=_order)]


def up_steps(text: str) -> str:
    """What a file adds to the schema. Each line that is kept keeps its number."""
    if _REGISTRY.match(text):
        return ""
    marks = list(_STEP.finditer(text))
    kept = [text[: marks[0].start()] if marks else text]
    for mark, end in zip(marks, [*(one.start() for one in marks[1:]), len(text)], strict=False):
        part = text[mark.start() : end]
        kept.append(part if mark[1].lower() == "up" else "\n" * part.count("\n"))
    return "".join(kept)


def _is_counterpart(name: str, ups: set[str]) -> bool:
    return name.endswith("down.sql") and name.removesuffix("down.sql") in ups


def _order(name: str) -> tuple[bool, int, str]:
    """Dates go by their text, since they may differ in length. Other numbers go by value."""
    number = _NUMBER.match(name)
    is_date = bool(_DATE.match(name))
    return is_date, int(number[0]) if number and not is_date else 0, name


def _in_flyway_order(files: list[tuple[re.Match[str], Path]]) -> list[Path]:
    """The last baseline, the versions after it, and then the repeatable migrations."""

    def of_kind(kind: str) -> list[tuple[list[int], Path]]:
        chosen = ((name["version"], path) for name, path in files if name["kind"] == kind)
        return sorted((list(map(int, _NUMBER.findall(text))), path) for text, path in chosen)

    baseline = of_kind("B")[-1:]
    later = [one for one in of_kind("V") if not baseline or one[0] > baseline[0][0]]
    repeatable = sorted((p for name, p in files if not name["kind"]), key=lambda p: p.name)
    return [*(path for _, path in (*baseline, *later)), *repeatable]
