"""`skillc init` and `skillc new`: the first files of a project and of a skill."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import distribution
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateError

from skillc.compiler.codegen.rendering import tidied
from skillc.compiler.codegen.writer import HANDLERS
from skillc.compiler.scaffold import adopt, proxy
from skillc.compiler.spec.code_hash import handler_files
from skillc.compiler.spec.files import Files, allowed_root
from skillc.compiler.spec.load import RESERVED_ID, load_spec
from skillc.compiler.spec.model import Spec
from skillc.compiler.spec.validation import EXTENSIONS_SCHEMA
from skillc.core.builtin import EXAMPLE_HANDLERS, EXAMPLE_SPECS, TEMPLATES
from skillc.core.diagnostics import DiagnosticError, suggestion
from skillc.core.errors import RefusedError, SkillcError
from skillc.core.jsonvalue import Json, dumps, loads
from skillc.core.names import pascal_case
from skillc.core.project import Project, id_error

FIRST_SKILL = "greet"

_WORKFLOW = ".github/workflows/skillc.yml"
_AGENTS = "AGENTS.md"
_SCHEMA = "skillc.schema.json"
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
    warnings: list[str] = field(default_factory=list)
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
    workflow = (TEMPLATES / "scaffold" / "workflow.yml").read_text("utf-8")
    source = f"SKILLC_SOURCE: {dumps(_installed_from())}"
    files = {root / _WORKFLOW: workflow.replace('SKILLC_SOURCE: ""', source)}
    files[root / _AGENTS] = render(project, f"init/{_AGENTS}", schema=_SCHEMA, **_folders(project))
    files[root / _SCHEMA] = EXTENSIONS_SCHEMA.read_text("utf-8")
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
    repository = next((path for path in (root, *root.parents) if (path / ".git").exists()), root)
    if root / _WORKFLOW in files and repository != root:
        setup.warnings.append(
            f"GitHub ignores {_WORKFLOW} here, below the repository's root. Move it to "
            f"{repository / _WORKFLOW}, set defaults.run.working-directory to "
            f"{root.relative_to(repository).as_posix()}, and put that before each artifact's path."
        )
    return setup


def _installed_from() -> str:
    """The pip URL of this skillc's commit if it came from a remote repository (PEP 610), or ""."""
    match loads(distribution("skillc").read_text("direct_url.json") or "{}"):
        case {"url": url, "vcs_info": {"vcs": vcs, "commit_id": commit}} if url.startswith("http"):
            return f"{vcs}+{url}@{commit}"
    return ""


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
            tables.append(render(project, f"init/{name}.toml", **values))
        elif name in ("mypy", "pyright") and "skillc" not in tools:
            setup.advice.append(f"{name} is set up already: put {' and '.join(roots)} on its path.")
    added = "\n".join(tables)
    _tools(settings, f"{_text(settings)}\n{added}")
    return added


def _missing_lines(project: Project, name: str) -> str:
    present = {line.strip() for line in _text(project.root / f".{name}").splitlines()}
    lines = render(project, f"init/{name}", **_folders(project)).splitlines()
    return "".join(f"{line}\n" for line in lines if line not in present)


def _folders(project: Project) -> dict[str, str]:
    names = ("specs", "handlers", "generated", "migrations")
    return {name: project.relative(getattr(project, name)) for name in names}


def _editor_line(project: Project) -> str:
    """The comment that tells the YAML language server where a spec's schema is."""
    up = "../" * (len(project.specs.relative_to(project.root).parts) + 1)
    return f"# yaml-language-server: $schema={up}{_SCHEMA}\n"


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
    files = {folder / name: render(project, f"init/{name}") for name, folder in folders.items()}
    main = project.specs / FIRST_SKILL / "openapi.yaml"
    files[main] = _editor_line(project) + files[main]
    return files | {project.handlers / FIRST_SKILL / "__init__.py": ""}


def new_skill(
    project: Project,
    skill_id: str,
    *,
    document: Path | None = None,
    example: str | None = None,
    operations: Sequence[str] = (),
    is_proxy: bool = False,
) -> tuple[Spec, list[Path]]:
    """Returns the new spec and the paths of the files that were written."""
    require_new_id(project, skill_id, with_handlers=is_proxy or example is not None)
    if document is not None and not document.is_file():
        raise SkillcError(f"there is no file {document}; --from takes a document on this machine")
    if document is not None and (operations or is_proxy):
        files = _selected_files(project, skill_id, document.resolve(), operations, is_proxy)
    elif document is not None:
        files = adopt.adopted_files(project, skill_id, document.resolve())
    elif example is not None:
        files = _example_files(project, skill_id, example)
    else:
        text = render(project, "new/openapi.yaml", id=skill_id, name=pascal_case(skill_id))
        files = {project.specs / skill_id / "openapi.yaml": text.encode()}
    main = project.specs / skill_id / "openapi.yaml"
    # An adopted document stays as its author wrote it.
    is_adopted = document is not None and not (operations or is_proxy)
    if not is_adopted:
        files[main] = with_editor_line(project, files[main])
    with creating(files):
        spec = load_new_spec(project, skill_id)
        handlers = _proxy_handlers(project, spec) if is_proxy else {}
        with creating(handlers):
            return spec, [*files, *handlers]


def require_new_id(project: Project, skill_id: str, *, with_handlers: bool) -> None:
    if error := id_error(skill_id, RESERVED_ID):
        raise SkillcError(f"{skill_id!r} cannot be a skill's id: {error}")
    _require_free(project, project.specs / skill_id)
    if with_handlers:
        _require_free(project, project.handlers / skill_id)


def with_editor_line(project: Project, spec: bytes) -> bytes:
    return _editor_line(project).encode() + spec if (project.root / _SCHEMA).exists() else spec


def load_new_spec(project: Project, skill_id: str) -> Spec:
    try:
        return load_spec(project, skill_id)
    except DiagnosticError as invalid:
        message = f"nothing was written, because the new spec would not load: {invalid}"
        raise RefusedError(message) from None


def _selected_files(
    project: Project, skill_id: str, main: Path, operations: Sequence[str], is_proxy: bool
) -> dict[Path, bytes]:
    """A new spec with these operations, and for a proxy a copy of the document as its upstream."""
    files, folder = Files(project, allowed_root(main)), project.specs / skill_id
    selected, names = proxy.selected_operations(files, main, operations)
    if not is_proxy and "x-skill" in files.sources[main].value:
        raise RefusedError(
            f"{main.name} has x-skill, which --operation would leave out: "
            "adopt the whole document, and delete the other operations"
        )
    origin = f"{proxy.UPSTREAM}{adopt.suffix(main)}" if is_proxy else None
    written = {folder / "openapi.yaml": proxy.skill_spec(selected, origin, names).encode()}
    copies = adopt.relocated(files, folder / origin) if origin else {}
    return written | {path: editor.result().encode() for path, editor in copies.items()}


def _proxy_handlers(project: Project, spec: Spec) -> dict[Path, bytes]:
    views = proxy.handler_views(spec.contract)
    return handlers_from(project, spec.contract.skill_id, "new/proxy.py", handlers=views)


def handlers_from(
    project: Project, skill_id: str, template: str, **values: object
) -> dict[Path, bytes]:
    """The files of a new skill's package."""
    text = render(project, template, id=skill_id, **values)
    # In a project, unlike in generated code, `generated` is first-party and so comes last.
    own_first = r"(?m)^(from generated\..*\n)(from skillc\..*\n)"
    text = re.sub(own_first, r"\2\n\1", tidied({HANDLERS: text})[HANDLERS])
    folder = project.handlers / skill_id
    return {
        folder / "__init__.py": b"",
        folder / HANDLERS: text.encode(),
    }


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
    # The copy is a new skill, so its versions start again.
    root = project.specs / skill_id / "openapi.yaml"
    files[root] = re.sub(rb"(?m)^(  version: )[0-9]+(?=\r?$)", rb"\g<1>1", files[root], count=1)
    for relative, content in handler_files(examples, name).items():
        files[project.handlers / skill_id / relative] = content
    return {path: _renamed(content, name, skill_id) for path, content in files.items()}


def _renamed(content: bytes, old: str, new: str) -> bytes:
    """Replaces the skill's id in imports, folders and variables, but not in operation names."""
    content = content.replace(f"SKILL_{old.upper()}__".encode(), f"SKILL_{new.upper()}__".encode())
    place = rf"\b((?:generated|skills|specs)[./]){old}\b"
    return re.sub(place.encode(), rf"\g<1>{new}".encode(), content)


def render(project: Project, name: str, /, **values: object) -> str:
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
