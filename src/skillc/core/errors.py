"""The failures that a command reports in one line instead of a traceback."""

import importlib.util


class SkillcError(Exception):
    """The command could not run, or was called incorrectly."""

    exit_code = 2


class RefusedError(SkillcError):
    """The command ran and refuses to do what was asked."""

    exit_code = 1


def require_extra(extra: str, *modules: str) -> None:
    """Raises an error that names the extra to install if one of these modules is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            is_whole = importlib.util.find_spec("skillc.cli")
            folder = "skillc" if is_whole else "skillc/packages/runtime"
            raise SkillcError(
                f"this needs the package {module!r}: install skillc with its {extra!r} extra, "
                f"as in pip install 'path/to/{folder}[{extra}]'"
            )
