"""`skillc fuzz` as an assertion."""

from pathlib import Path

from skillc import fuzz as fuzzing
from skillc.fuzz.printing import as_text
from skillc.fuzz.results import DEFAULT_EXAMPLES
from skillc.project import Project
from skillc.testing.plugin import project_root


def fuzz(
    *ids: str,
    seed: int = 0,
    examples: int = DEFAULT_EXAMPLES,
    mock: bool = False,
    root: Path | None = None,
) -> None:
    """Fuzzes these skills, or all, and raises AssertionError with the report if any fails."""
    __tracebackhide__ = True
    project = Project.find(root or project_root())
    reports = fuzzing.fuzz(project, ids, fuzzing.Options(seed, examples, mock))
    if not reports:
        raise AssertionError(f"there is no skill to fuzz in {project.specs}")
    if failed := [as_text(each) for each in reports if each.failures]:
        raise AssertionError("\n".join(failed))
