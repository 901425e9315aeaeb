"""Finds imports of project code that a bundle would not bring along."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import find_spec, resolve_name
from pathlib import Path

from skillc.diagnostics import Diagnostic, Location
from skillc.project import Project
from skillc.registry.bundle import Bundle

RULE = "import-outside-bundle"


def outside_imports(project: Project, bundle: Bundle) -> list[Diagnostic]:
    skill_id = bundle.skill_id
    packages = (
        (project.handlers / skill_id, bundle.handlers),
        (project.generated / skill_id, bundle.generated),
    )
    return [
        found
        for folder, files in packages
        for name, source in files.items()
        if name.endswith(".py")
        for found in _check(project, skill_id, folder, name, source)
    ]


def _check(
    project: Project, skill_id: str, folder: Path, name: str, source: bytes
) -> Iterator[Diagnostic]:
    path = project.relative(folder / name)
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError) as error:
        place = Location(path, getattr(error, "lineno", None) or 1)
        yield Diagnostic(RULE, "this file is not valid Python", place, skill=skill_id)
        return
    package = ".".join((folder.parent.name, skill_id, *Path(name).parent.parts))
    for node, module in _imports(tree):
        if _is_outside(project, skill_id, (folder / name).parent, module, package):
            yield Diagnostic(
                RULE,
                f"{module} is project code that the bundle of {skill_id} does not hold",
                Location(path, node.lineno, node.col_offset + 1),
                hint="move it into this skill's package and import it relatively, "
                "or install it on the gateways as a library",
                skill=skill_id,
            )


def _imports(tree: ast.Module) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    pending: list[ast.AST] = [tree]
    for node in pending:
        match node:
            case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
                pending += node.orelse
                continue
            case ast.Import():
                yield from ((node, alias.name) for alias in node.names)
            case ast.ImportFrom():
                start = "." * node.level + (f"{node.module}." if node.module else "")
                yield from ((node, start + alias.name) for alias in node.names)
            case ast.Call(
                func=ast.Name(id="__import__" | "import_module")
                | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(module)), *_],
            ):
                yield node, module
        pending += ast.iter_child_nodes(node)


def _is_outside(project: Project, skill_id: str, here: Path, module: str, package: str) -> bool:
    try:
        top, *rest = resolve_name(module, package).split(".")
    except ImportError:  # More dots than there are packages above.
        return True
    if top in ("skills", "generated"):
        return rest[:1] != [skill_id]
    if top == "skillc" or top in sys.stdlib_module_names or not top.isidentifier():
        return False
    roots = {project.root, project.root / "src", project.handlers.parent, project.generated.parent}
    installed = _installed_at(top)
    for root in roots:
        if (root / f"{top}.py").is_file() or (root / top / "__init__.py").is_file():
            return True
    if not installed:
        return any((root / top).is_dir() for root in (*roots, here)) or (
            (here / f"{top}.py").is_file()
        )
    # An editable install lies in the project, but so may a virtual environment.
    return any(each.is_relative_to(project.root) and not _is_library(each) for each in installed)


def _installed_at(top: str) -> list[Path]:
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
    return [Path(place).resolve() for place in places if place]


def _is_library(path: Path) -> bool:
    folders = (Path(sysconfig.get_path(name)).resolve() for name in ("purelib", "platlib"))
    return "site-packages" in path.parts or any(map(path.is_relative_to, folders))
