"""`skillc init` and `skillc new`: the first files of a project and of a skill."""

import os
import re
import tomllib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateError

from skillc.diagnostics import DiagnosticError, suggestion
from skillc.errors import RefusedError, SkillcError
from skillc.jsonvalue import Json, dumps
from skillc.names import pascal_case
from skillc.project import SPEC_NAMES, Project, id_error
from skillc.resources import EXAMPLE_HANDLERS, EXAMPLE_SPECS, TEMPLATES
from skillc.spec.code_hash import handler_files
from skillc.spec.files import Files
from skillc.spec.load import RESERVED_ID, load_file, load_spec
from skillc.spec.model import Spec
from skillc.spec.source import SpecFile

FIRST_SKILL = "greet"

_TABLES = ("skillc", "mypy", "pyright", "pytest")
# If one of these files exists, a table in pyproject.toml would conflict with it.
_CONFIG_FILES = {
    "mypy": ("mypy.ini", ".mypy.ini"),
    "pyright": ("pyrightconfig.json",),
    "pytest": ("pytest.ini", "pytest.toml", "tox.ini"),
}


@dataclass
class InitResult:
    project: Project
    created: list[Path] = field(default_factory=list)
    extended: list[Path] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    has_first_skill: bool = False


def init_project(folder: Path) -> InitResult:
    """Creates a project, or adds what an existing folder lacks. Overwrites nothing."""
    root = folder.resolve()
    if root.exists() and not root.is_dir():
        raise SkillcError(f"{folder} is a file, not a folder")
    settings = root / "pyproject.toml"
    tools = _tools(settings, _text(settings))
    project = Project.find(root) if "skillc" in tools else Project.from_table(root, {})
    setup = InitResult(project)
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
    files = {path: text for path, text in (additions | files).items() if not os.path.lexists(path)}
    with creating({path: text.encode() for path, text in files.items()}):
        for path, text in additions.items():
            if text and path not in files:
                _append(path, text)
                setup.extended.append(path)
    setup.created += files
    return setup


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.exists() else ""


def _tools(settings: Path, text: str) -> dict[str, Json]:
    try:
        return dict(tomllib.loads(text).get("tool", {}))
    except (TypeError, ValueError) as error:
        raise SkillcError(f"cannot add to {settings}: {error}") from None


def _missing_tables(setup: InitResult, settings: Path, tools: dict[str, Json]) -> str:
    project = setup.project
    packages = [project.relative(folder) for folder in (project.handlers, project.generated)]
    roots = list(dict.fromkeys(Path(package).parent.as_posix() for package in packages))
    values = {"packages": dumps(packages), "roots": dumps(roots)}
    tables = []
    for name in _TABLES:
        if name not in tools and not any(
            (project.root / file).exists() for file in _CONFIG_FILES.get(name, ())
        ):
            tables.append(_render(project, f"init/{name}.toml", **values))
        elif name in ("mypy", "pyright") and "skillc" not in tools:
            setup.advice.append(f"{name} is set up already: put {' and '.join(roots)} on its path.")
    added = "\n".join(tables)
    _tools(settings, f"{_text(settings)}\n{added}")
    return added


def _missing_lines(project: Project, name: str) -> str:
    present = {line.strip() for line in _text(project.root / f".{name}").splitlines()}
    folders = ("generated", "migrations")
    values = {folder: project.relative(getattr(project, folder)) for folder in folders}
    lines = _render(project, f"init/{name}", **values).splitlines()
    return "".join(f"{line}\n" for line in lines if line not in present)


def _append(path: Path, text: str) -> None:
    old = path.read_bytes()
    gap = "" if not old else "\n" if old.endswith(b"\n") else "\n\n"
    with path.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in old else "\n") as file:
        file.write(gap + text)


def _first_skill(project: Project) -> dict[Path, str]:
    folders = {
        "openapi.yaml": project.specs / FIRST_SKILL,
        "handlers.py": project.handlers / FIRST_SKILL,
        f"test_{FIRST_SKILL}.py": project.root / "tests",
    }
    files = {folder / name: _render(project, f"init/{name}") for name, folder in folders.items()}
    return files | {project.handlers / FIRST_SKILL / "__init__.py": ""}


def new_skill(
    project: Project, skill_id: str, *, document: Path | None = None, example: str | None = None
) -> tuple[Spec, list[Path]]:
    """Returns the new spec and the paths of the files that were written."""
    if error := id_error(skill_id, RESERVED_ID):
        raise SkillcError(f"{skill_id!r} cannot be a skill's id: {error}")
    _require_free(project, project.specs / skill_id)
    if document is not None:
        files = _adopted_files(project, skill_id, document)
    elif example is not None:
        _require_free(project, project.handlers / skill_id)
        files = _example_files(project, skill_id, example)
    else:
        text = _render(project, "new/openapi.yaml", id=skill_id, name=pascal_case(skill_id))
        files = {project.specs / skill_id / "openapi.yaml": text.encode()}
    with creating(files):
        try:
            return load_spec(project, skill_id), list(files)
        except DiagnosticError as invalid:
            message = f"nothing was written, because the new spec would not load: {invalid}"
            raise RefusedError(message) from None


def _require_free(project: Project, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RefusedError(f"{project.relative(folder)} exists already: choose another id")


def _example_files(project: Project, skill_id: str, name: str) -> dict[Path, bytes]:
    examples = replace(
        Project.from_table(EXAMPLE_SPECS.parent, {}), specs=EXAMPLE_SPECS, handlers=EXAMPLE_HANDLERS
    )
    if name not in examples.skill_ids():
        raise SkillcError(f"there is no example {name!r}; {suggestion(name, examples.skill_ids())}")
    files = {
        project.specs / skill_id / path.relative_to(EXAMPLE_SPECS / name): path.read_bytes()
        for path in load_spec(examples, name, validate=False).files
    }
    for relative, content in handler_files(examples, name).items():
        files[project.handlers / skill_id / relative] = content
    return {path: _renamed(content, name, skill_id) for path, content in files.items()}


def _renamed(content: bytes, old: str, new: str) -> bytes:
    """Replaces the skill's id in imports, folders and variables, but not in operation names."""
    content = content.replace(f"SKILL_{old.upper()}__".encode(), f"SKILL_{new.upper()}__".encode())
    place = rf"\b((?:generated|skills|specs)[./]){old}\b"
    return re.sub(place.encode(), rf"\g<1>{new}".encode(), content)


def _render(project: Project, name: str, /, **values: object) -> str:
    """Renders the project's template of this name, or else the built-in one."""
    environment = Environment(  # nosec B701: none of these files is HTML
        loader=FileSystemLoader([project.templates, TEMPLATES], encoding="utf-8-sig"),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
    )
    try:
        return environment.get_template(f"scaffold/{name}.jinja").render(values)
    except (TemplateError, UnicodeDecodeError) as error:
        raise SkillcError(f"the template scaffold/{name}.jinja: {error}") from None


@contextmanager
def creating(files: Mapping[Path, bytes]) -> Iterator[None]:
    """Creates new files, and removes them again if that or the `with` block fails."""
    with ExitStack() as undo:
        for path, content in files.items():
            for folder in reversed(path.parents):
                if not folder.exists():
                    folder.mkdir()
                    undo.callback(folder.rmdir)
            with path.open("xb") as file:
                undo.callback(path.unlink)
                file.write(content)
        yield
        undo.pop_all()


_SHARED_FOLDER = "shared"
"""Files from outside the adopted document's own folder are copied to this one."""
_PLAIN_PATHS = (("x-skill", "database"), ("x-skill", "upstreams"))


class _TextEdit(NamedTuple):
    start: int
    end: int
    text: str


class _SpecEditor:
    """Makes small changes to a spec's text, and keeps its comments and layout."""

    def __init__(self, source: SpecFile) -> None:
        self._source, self._text = source, source.text
        self._line_starts = [0, *accumulate(len(line) + 1 for line in source.text.split("\n"))]
        self._edits: set[_TextEdit] = set()

    def replace(self, steps: Iterable[str], pattern: str, new: str) -> None:
        """Replaces the first match in the value that the steps lead to."""
        colon = self._text.find(":", self._offset(steps))
        if match := re.compile(pattern).search(self._text, colon):
            self._edits.add(_TextEdit(*match.span(), new))

    def insert(self, steps: tuple[str, ...], block: str, flow: str, after: str = "") -> None:
        """Adds a member, given in block and flow style, at a map's start or `after` a scalar."""
        _, members = self._source.find(steps)
        own = self._offset(steps)
        if not members:
            opening = self._text.find("{", own) + 1
            self._edits.add(_TextEdit(opening, opening, flow))
            return
        offsets = {key: self._offset((*steps, key)) for key in members}
        # Members from a merge key have the position of their anchor, so they are left out.
        first = min((offset for offset in offsets.values() if offset >= own), default=own)
        line_start = self._line_starts[bisect_right(self._line_starts, first) - 1]
        indent = self._text[line_start:first]
        if "{" in re.sub(r"#.*", "", self._text[own:first]):
            self._edits.add(
                _TextEdit(first, first, flow + (", " if indent.strip() else f",\n{indent}"))
            )
            return
        if after and (line_end := self._text.find("\n", offsets[after])) >= 0:
            line_start = line_end + 1
        lines = "".join(f"{indent}{line}\n" for line in block.splitlines())
        self._edits.add(_TextEdit(line_start, line_start, lines))

    def result(self) -> str:
        pieces, done = [], 0
        for start, end, text in sorted(self._edits):
            pieces += [self._text[done:start], text]
            done = end
        return "".join(pieces) + self._text[done:]

    def _offset(self, steps: Iterable[str]) -> int:
        (line, column), _ = self._source.find(steps)
        return self._line_starts[line - 1] + column - 1


def _adopted_files(project: Project, skill_id: str, document: Path) -> dict[Path, bytes]:
    """Returns the files of a skill made from an existing document and all that it refers to.

    Raises DiagnosticError, with positions in the original files.
    """
    if not document.is_file():
        raise SkillcError(f"there is no file {document}; --from takes a document on this machine")
    main = document.resolve()
    files = Files(project, _allowed_root(main))
    load_file(files, main, skill_id, strict=False)
    destinations = _destinations(project.specs / skill_id, list(files.sources))
    editors = {path: _SpecEditor(source) for path, source in files.sources.items()}
    for origin, (written, target) in files.links.items():
        path = origin.source.path
        old, new = (
            _relative_path(path, target),
            _relative_path(destinations[path], destinations[target]),
        )
        if new != old or os.path.normpath(written) != old:
            is_uri = origin.steps[:2] not in _PLAIN_PATHS or origin.steps[-1] == "$ref"
            pattern = re.escape(written).replace("/", r"\\?/")
            editors[path].replace(origin.steps, pattern, quote(new) if is_uri else new)
    _mark_not_strict(files.sources[main], editors[main])
    return {destinations[path]: editor.result().encode() for path, editor in editors.items()}


def _allowed_root(main: Path) -> Path:
    """The folder that the document may refer into: its repository, or else one folder up."""
    for folder in main.parents[:-1]:
        if (folder / ".git").exists():
            return folder
        if folder.name.startswith("."):  # A hidden folder below the root would be refused.
            return folder
    return main.parents[1] if len(main.parents) > 2 else main.parent


def _destinations(folder: Path, paths: list[Path]) -> dict[Path, Path]:
    main, *others = paths
    destinations = {
        main: folder / ("openapi.json" if main.suffix.lower() == ".json" else "openapi.yaml")
    }
    common = Path(os.path.commonpath([path.parent for path in paths]))
    taken = {folder / name for name in SPEC_NAMES}
    for path in sorted(others, key=lambda path: not path.is_relative_to(main.parent)):
        if path.is_relative_to(main.parent):
            destination = folder / path.relative_to(main.parent)
        else:
            destination = folder / _SHARED_FOLDER / path.relative_to(common)
        while destination in taken:
            destination = destination.with_stem(f"{destination.stem}_")
        taken.add(destination)
        destinations[path] = destination
    return destinations


def _relative_path(source: Path, target: Path) -> str:
    return Path(os.path.relpath(target, source.parent)).as_posix()


def _mark_not_strict(source: SpecFile, editor: _SpecEditor) -> None:
    skill = source.value.get("x-skill")
    if skill is None:
        block, flow = "x-skill:\n  strict: false", '"x-skill": {"strict": false}'
        editor.insert((), block, flow, after="openapi" if "openapi" in source.value else "swagger")
    elif "strict" not in skill:
        editor.insert(("x-skill",), "strict: false", '"strict": false')
    elif skill["strict"]:
        editor.replace(("x-skill", "strict"), r"true|True|TRUE|\*[\w-]+", "false")
