"""Whether a change can alter what a skill does."""

from collections.abc import Collection, Iterable
from pathlib import Path

from skillc.project import Project


def is_affected(
    project: Project, skill: str, spec_files: Iterable[Path], changed: Collection[Path]
) -> bool:
    package = project.handlers / skill
    linked = {path.resolve() for path in package.rglob("*") if path.is_symlink() and path.exists()}
    own = {project.specs / skill, package, project.templates, *spec_files, *linked}
    # A package is another skill's if it has a spec, or had one. Any skill may import the rest.
    with_spec = {*project.specs.glob("*"), *(path.parent for path in changed)}
    others = {project.handlers / path.name for path in with_spec if path.parent == project.specs}
    for places in ({path, *path.parents} for path in changed):
        if places & own or (project.handlers in places and not places & others):
            return True
    return False
