"""Waits for edits to a project's sources."""

from collections.abc import Iterator
from pathlib import Path

import watchfiles

from skillc.core.project import Project

_QUIET_MS = 20


def source_changes(project: Project) -> Iterator[None]:
    """Yields at the start, once watching has begun, and then after every burst of edits."""
    default_filter = watchfiles.DefaultFilter()

    def is_source(change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        inside = path.relative_to(project.root) if path.is_relative_to(project.root) else path
        if any(part.startswith(".") for part in inside.parts) or not default_filter(
            change, str(inside)
        ):
            return False
        # A spec may refer to files anywhere in the project.
        is_data = path.suffix in (".yaml", ".yml", ".json", ".sql", ".toml")
        # A migration that arrives in a folder of its own may raise no event for its file.
        is_data |= change == watchfiles.Change.added and path.is_dir() and any(path.glob("*.sql"))
        homes = (project.specs, project.templates, project.handlers, *project.shared.values())
        is_output = path.is_relative_to(project.generated)
        return any(map(path.is_relative_to, homes)) or (is_data and not is_output)

    bursts = watchfiles.watch(
        project.root,
        watch_filter=is_source,
        step=_QUIET_MS,
        rust_timeout=200,
        yield_on_timeout=True,
        raise_interrupt=False,
        ignore_permission_denied=True,
    )
    for index, changes in enumerate(bursts):
        if changes or index == 0:
            yield
