"""Renders Jinja templates and formats the output. A project's templates override built-in ones."""

import ast
import subprocess
import traceback
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jinja2
from ruff import find_ruff_bin

from skillc.core import builtin as resources
from skillc.core.diagnostics import Diagnostic, DiagnosticError, Location
from skillc.core.errors import RefusedError, SkillcError
from skillc.core.project import Project

_RUFF_OPTIONS = ("--isolated", "--no-cache", "--quiet", "--target-version=py311", "--config=src=[]")


class Renderer:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader([project.templates, resources.TEMPLATES], "utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            autoescape=False,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )

    def render(self, name: str, values: Mapping[str, object]) -> str:
        """The text of the file `name`, from the template `name.jinja`."""
        own = self._project.templates / f"{name}.jinja"
        try:
            text = self._environment.get_template(f"{name}.jinja").render(values)
            if name.endswith(".py") and own.is_file():
                ast.parse(text)
        except SyntaxError as error:
            message = f"line {error.lineno} of what it prints is not Python: {error.msg}"
            raise self._error(own, 1, message) from None
        except Exception as error:
            if not own.is_file():
                raise
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(own)]
            raise self._error(own, (lines or [1])[-1] or 1, str(error)) from None
        return text

    def _error(self, template: Path, line: int, message: str) -> DiagnosticError:
        place = Location(self._project.relative(template), line)
        hint = "fix the template, or delete it to use the built-in one"
        return DiagnosticError([Diagnostic("template", message, place, hint=hint)])


def copy_template(project: Project, name: str) -> Path:
    """Copies a built-in template into the project. `models` stands for `models.py.jinja`."""
    built_in = {path.name.partition(".")[0]: path for path in resources.TEMPLATES.glob("*.jinja")}
    source = built_in.get(name.partition(".")[0])
    if source is None or not source.name.startswith(name):
        raise SkillcError(
            f"there is no template {name!r}; choose from {', '.join(sorted(built_in))}"
        )
    project.templates.mkdir(parents=True, exist_ok=True)
    copy = project.templates / source.name
    try:
        with copy.open("xb") as file:
            file.write(source.read_bytes())
    except FileExistsError:
        raise RefusedError(f"{project.relative(copy)} exists; delete it to start again") from None
    return copy


def tidied(modules: Mapping[str, str]) -> dict[str, str]:
    """Formats the modules and removes unused imports, so that templates can import generously."""
    with ThreadPoolExecutor() as pool:
        return dict(zip(modules, pool.map(_tidied, modules, modules.values()), strict=True))


def _tidied(name: str, text: str) -> str:
    """Runs ruff through pipes, so that a killed run leaves no files behind."""
    content = text.encode()
    for command in (["check", "--fix-only", "--select=F401,I001,RUF022"], ["format"]):
        done = subprocess.run(
            [find_ruff_bin(), *command, *_RUFF_OPTIONS, f"--stdin-filename={name}"],
            input=content,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            raise SkillcError(f"ruff failed: {done.stderr.decode(errors='replace').strip()}")
        content = done.stdout
    return content.decode()
