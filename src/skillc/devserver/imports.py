"""Imports a project's `generated`, `skills` and shared packages."""

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from skillc.core.diagnostics import Diagnostic, DiagnosticError, Location
from skillc.core.project import Project


def make_importable(project: Project) -> None:
    """Replaces another project's packages of these names, if they were imported before."""
    for folder in reversed(project.packages):
        parent = str(folder.parent)
        if parent in sys.path:
            sys.path.remove(parent)
        sys.path.insert(0, parent)
        if list(getattr(sys.modules.get(folder.name), "__path__", ())) != [str(folder)]:
            for name in [name for name in sys.modules if name.partition(".")[0] == folder.name]:
                del sys.modules[name]
            # The package is set directly, since an installed one of the same name could hide it.
            # A shared package's own __init__.py must run, so that one is left to the import.
            if folder.name not in project.shared or not (folder / "__init__.py").exists():
                package = sys.modules[folder.name] = ModuleType(folder.name)
                package.__path__ = [str(folder)]
    importlib.invalidate_caches()


def import_from(project: Project, skill_id: str, module: str) -> ModuleType:
    """Imports a module, or raises DiagnosticError with the failing line in the project."""
    # Python validates bytecode by size and whole seconds, so it could hide a quick edit.
    previous, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:  # noqa: BLE001 - reported as a finding
        raise DiagnosticError([_import_error(project, skill_id, module, error)]) from None
    finally:
        sys.dont_write_bytecode = previous


def _import_error(project: Project, skill_id: str, module: str, error: BaseException) -> Diagnostic:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    own = [
        Location(project.relative(Path(name)), line or 1)
        for name, line in places
        if any(map(Path(name).is_relative_to, project.packages))
    ]
    is_missing = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(
        f"{error.name}."
    )
    return Diagnostic(
        "import",
        f"{module} cannot be imported: {type(error).__name__}: {error}",
        own[-1] if own else None,
        hint="run `skillc generate`" if is_missing or "generated" in str(error) else "",
        skill=skill_id,
    )
