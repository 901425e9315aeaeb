"""`skillc release --check`."""

from collections.abc import Callable

from skillc.checks.check import CheckOptions, check
from skillc.checks.check.results import as_text
from skillc.core.diagnostics import as_records
from skillc.core.errors import RefusedError
from skillc.core.project import Project
from skillc.registry.releases.checks import CheckReport, StageReport


def check_for_release(
    project: Project, skill_id: str, on_start: Callable[[str], None]
) -> CheckReport:
    """Refuses the release unless the check passes."""
    result = check(project, CheckOptions([skill_id]), on_start)
    if result.exit_code:
        raise RefusedError(f"nothing was released:\n{as_text(result)}")
    stages = [
        StageReport(stage.name, stage.outcome.status.value, stage.outcome.summary)
        for stage in result.stages
    ]
    return CheckReport(result.summary, stages, as_records(result.diagnostics))
