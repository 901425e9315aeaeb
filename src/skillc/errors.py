"""The failures that a command reports in one line instead of a traceback."""

import importlib.util


class SkillcError(Exception):
    """The tool could not run, or was used wrongly."""

    exit_code = 2


class RefusedError(SkillcError):
    """The tool ran and declines to do what was asked."""

    exit_code = 1


def require_extra(extra: str, *modules: str) -> None:
    """Names the extra to install when one of its modules is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise SkillcError(
                f"this needs the package {module!r}: install skillc with its {extra!r} extra, "
                f"as in pip install 'path/to/skillc[{extra}]'"
            )
