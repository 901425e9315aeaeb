"""Renders the scaffold's templates, and writes files all together or not at all."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateError

from skillc.errors import SkillcError
from skillc.project import Project
from skillc.resources import TEMPLATES


def render(project: Project, name: str, /, **values: object) -> str:
    """The project's template of this name, or else the built-in one."""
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
    """Creates files that must not exist yet. A failure here or in the block takes them back."""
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
