"""The files in generated/ that belong to no skill."""

from pathlib import Path

from skillc.emit.layout import SHARED_FILES, header, is_marked
from skillc.emit.rendering import Renderer
from skillc.project import Project
from skillc.registry.schema import registry_sql

_RUFF_SETTINGS = """\
# Generated code is the same in every project, so it cannot follow a project's own style.
target-version = "py311"
src = []
"""


def shared_files(project: Project) -> dict[Path, bytes | None]:
    registry, package, ruff = (project.generated / name for name in SHARED_FILES)
    tables = Renderer(project).render(registry.name, {"statements": registry_sql().rstrip()})
    files: dict[Path, bytes | None] = {registry: (header("--") + tables).encode()}
    for path, text in ((package, ""), (ruff, _RUFF_SETTINGS)):
        if is_marked(path) or not path.exists():
            files[path] = (header("#") + text).encode()
    return files
