"""Freezes released rows into migrations/, under names that the Supabase CLI accepts."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from skillc.errors import RefusedError
from skillc.formats.registry import FORMAT, registry_sql
from skillc.project import Project
from skillc.registry.bundle import Bundle

_STAMP = "%Y%m%d%H%M%S"


def check_unfrozen(project: Project, bundle: Bundle) -> None:
    """The folder remembers what was released, also where the registry is a new one."""
    for path in _frozen(project.migrations, bundle.skill_id, bundle.version):
        if bundle.code_hash.encode() not in path.read_bytes():
            raise RefusedError(
                f"{bundle.skill_id} version {bundle.version} is already released with other "
                f"content, in {project.relative(path)}; "
                "raise x-skill.version and run `skillc generate`"
            )


def freeze(project: Project, bundle: Bundle) -> list[Path]:
    """Writes the tables' migration and the row's, where missing, and returns those written."""
    wanted = {
        ("skillc", FORMAT): registry_sql().encode(),
        (bundle.skill_id, bundle.version): bundle.generated["migration.sql"],
    }
    folder, written = project.migrations, []
    folder.mkdir(parents=True, exist_ok=True)
    for (name, version), text in wanted.items():
        if not _frozen(folder, name, version):
            path = folder / f"{_next_stamp(folder)}_{name}_v{version}.sql"
            unfinished = path.with_name(f".{path.name}.tmp")
            unfinished.write_bytes(text)
            written.append(unfinished.replace(path))
    return written


def _frozen(folder: Path, name: str, version: int) -> list[Path]:
    pattern = re.compile(rf"[0-9]+_{name}_v{version}\.sql")
    return [path for path in sorted(folder.glob("*.sql")) if pattern.fullmatch(path.name)]


def _next_stamp(folder: Path) -> str:
    """Later than every other, since the digits are a key and set the order."""
    now = datetime.now(UTC).strftime(_STAMP)
    stamps = (re.match("[0-9]{14}", path.name) for path in folder.glob("*.sql"))
    last = max((found[0] for found in stamps if found), default="")
    if now > last:
        return now
    try:
        moment = datetime.strptime(last, _STAMP).replace(tzinfo=UTC)
        return (moment + timedelta(seconds=1)).strftime(_STAMP)
    except (ValueError, OverflowError):  # Someone else's numbering.
        return str(int(last) + 1)
