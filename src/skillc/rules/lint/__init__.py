"""What `skillc lint` and `skillc generate` find in a spec that loads."""

from collections.abc import Sequence

from skillc.diagnostics import Diagnostic
from skillc.project import Project
from skillc.spec.model import Spec


def lint(project: Project, spec: Spec) -> list[Diagnostic]:
    return []


def summarise(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    return list(diagnostics)
