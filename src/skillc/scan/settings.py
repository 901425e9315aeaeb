"""`[tool.skillc.scan]`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from skillc.diagnostics import suggestion
from skillc.errors import SkillcError
from skillc.project import Project, check_table

_TITLE = "tool.skillc.scan"
_SCANNERS = ("bandit", "semgrep", "secrets")
_REQUIRABLE = (*_SCANNERS, "gitleaks", "detect-secrets", "all")
_TYPES = {"require": list, "semgrep": str, "gitleaks": str, "timeout": int, "max_file_bytes": int}
_MAXIMA = {"timeout": 24 * 60 * 60, "max_file_bytes": 1024**3}


@dataclass(frozen=True)
class Settings:
    root: Path
    required: frozenset[str] = field(default_factory=frozenset)
    semgrep: str = ""
    gitleaks: str = ""
    """Like `semgrep`: a program's name, or its path from the project's root."""
    timeout: int = 300
    """Seconds, for each program."""
    max_file_bytes: int = 20 * 1024 * 1024

    @classmethod
    def of(cls, project: Project, also_required: Iterable[str] = ()) -> "Settings":
        check_table(_TITLE, project.scan, _TYPES)
        table, place = dict(project.scan), f"pyproject.toml, [{_TITLE}]"
        for key, most in _MAXIMA.items():
            if not 1 <= table.get(key, 1) <= most:
                raise SkillcError(f"{place}: {key} must be between 1 and {most}")
        required = _scanners(table.pop("require", ()), f"{place}: require")
        return cls(project.root, required | _scanners(also_required, "--require"), **table)


def _scanners(names: Iterable[object], place: str) -> frozenset[str]:
    chosen = frozenset(map(str, names))
    for name in sorted(chosen.difference(_REQUIRABLE)):
        raise SkillcError(f"{place}: unknown scanner {name!r}; {suggestion(name, _REQUIRABLE)}")
    return chosen.union(_SCANNERS) if "all" in chosen else chosen
