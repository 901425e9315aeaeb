"""`skillc init`: a project, or what an existing folder lacks to be one. Nothing is overwritten."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from skillc.errors import SkillcError
from skillc.jsonvalue import Json, dumps
from skillc.project import Project
from skillc.resources import TEMPLATES
from skillc.scaffold.writing import creating, render

FIRST_SKILL = "greet"

_TABLES = ("skillc", "mypy", "pyright", "pytest")
# A table in pyproject.toml would compete with these.
_OWN_FILES = {
    "mypy": ("mypy.ini", ".mypy.ini"),
    "pyright": ("pyrightconfig.json",),
    "pytest": ("pytest.ini", "pytest.toml", "tox.ini"),
}


@dataclass
class Setup:
    project: Project
    created: list[Path] = field(default_factory=list)
    extended: list[Path] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    has_first_skill: bool = False


def init_project(folder: Path) -> Setup:
    root = folder.resolve()
    if root.exists() and not root.is_dir():
        raise SkillcError(f"{folder} is a file, not a folder")
    settings = root / "pyproject.toml"
    tools = _tools(settings, _text(settings))
    project = Project.find(root) if "skillc" in tools else Project.from_table(root, {})
    setup = Setup(project)
    additions = {
        settings: _missing_tables(setup, settings, tools),
        **{
            root / f".{name}": _missing_lines(project, name)
            for name in ("gitignore", "gitattributes")
        },
    }
    workflow = TEMPLATES / "scaffold" / "workflow.yml"
    files = {root / ".github/workflows/skillc.yml": workflow.read_text("utf-8")}
    if not project.skill_ids() and not (project.handlers / FIRST_SKILL).exists():
        files |= _first_skill(project)
        setup.has_first_skill = True
    files = {path: text for path, text in (additions | files).items() if not _exists(path)}
    with creating({path: text.encode() for path, text in files.items()}):
        for path, text in additions.items():
            if text and path not in files:
                _append(path, text)
                setup.extended.append(path)
    setup.created += files
    return setup


def _exists(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.exists() else ""


def _tools(settings: Path, text: str) -> dict[str, Json]:
    try:
        return dict(tomllib.loads(text).get("tool", {}))
    except (TypeError, ValueError) as error:
        raise SkillcError(f"cannot add to {settings}: {error}") from None


def _missing_tables(setup: Setup, settings: Path, tools: dict[str, Json]) -> str:
    project = setup.project
    packages = [project.relative(each) for each in (project.handlers, project.generated)]
    roots = list(dict.fromkeys(Path(each).parent.as_posix() for each in packages))
    values = {"packages": dumps(packages), "roots": dumps(roots)}
    tables = []
    for name in _TABLES:
        if name not in tools and not any(
            (project.root / each).exists() for each in _OWN_FILES.get(name, ())
        ):
            tables.append(render(project, f"init/{name}.toml", **values))
        elif name in ("mypy", "pyright") and "skillc" not in tools:
            setup.advice.append(f"{name} is set up already: put {' and '.join(roots)} on its path.")
    added = "\n".join(tables)
    _tools(settings, f"{_text(settings)}\n{added}")
    return added


def _missing_lines(project: Project, name: str) -> str:
    present = {line.strip() for line in _text(project.root / f".{name}").splitlines()}
    folders = ("generated", "migrations")
    values = {each: project.relative(getattr(project, each)) for each in folders}
    lines = render(project, f"init/{name}", **values).splitlines()
    return "".join(f"{line}\n" for line in lines if line not in present)


def _append(path: Path, text: str) -> None:
    old = path.read_bytes()
    gap = "" if not old else "\n" if old.endswith(b"\n") else "\n\n"
    with path.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in old else "\n") as file:
        file.write(gap + text)


def _first_skill(project: Project) -> dict[Path, str]:
    homes = {
        "openapi.yaml": project.specs / FIRST_SKILL,
        "handlers.py": project.handlers / FIRST_SKILL,
        f"test_{FIRST_SKILL}.py": project.root / "tests",
    }
    files = {folder / name: render(project, f"init/{name}") for name, folder in homes.items()}
    return files | {project.handlers / FIRST_SKILL / "__init__.py": ""}
