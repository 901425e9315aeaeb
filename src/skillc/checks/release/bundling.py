"""Builds a skill's bundle from the working tree, and finds imports that it would leave out."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from importlib import metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path

from skillc.compiler.codegen.build import build_skill
from skillc.compiler.spec.code_hash import handler_files, shared_sources, template_overrides
from skillc.compiler.spec.model import Spec
from skillc.core.diagnostics import Diagnostic, Location
from skillc.core.formats.code_hash import SOURCES
from skillc.core.imports import imported_packages, imports_in
from skillc.core.project import Project
from skillc.registry.releases.bundle import Bundle


def build_bundle(project: Project, spec: Spec) -> Bundle:
    """Generates the code again, so that no stray file from its folder gets into the bundle."""
    handlers = handler_files(project, spec.contract.skill_id)
    shared = shared_sources(project, handlers)
    settings = {"rules": project.rules, "scan": project.scan}
    imported = imported_packages(handlers) | imported_packages(shared)
    generated = build_skill(project, spec)
    del generated[SOURCES]  # The bundle has its own copy of the parsed spec.
    return Bundle.build(
        spec.contract,
        parsed=spec.parsed,
        settings={table: dict(sorted(values.items())) for table, values in settings.items()},
        sources={project.relative(path): _unix(path.read_bytes()) for path in spec.files},
        templates={name: _unix(data) for name, data in template_overrides(project).items()},
        handlers=_unix_code(handlers),
        generated={name: text.encode() for name, text in generated.items()},
        shared=_unix_code(shared),
        libraries=_library_versions(imported - project.shared.keys()),
    )


def _library_versions(packages: set[str]) -> dict[str, str]:
    packages -= {"skillc", "skills", "generated", *sys.stdlib_module_names}
    owners = metadata.packages_distributions() if packages else {}
    return {
        name: metadata.version(name) for package in packages for name in owners.get(package, ())
    }


def _unix_code(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Normalizes the line ends of code only, since a handler may depend on a data file's bytes."""
    return {name: _unix(data) if name.endswith(".py") else data for name, data in files.items()}


def _unix(text: bytes) -> bytes:
    """Normalizes line ends, so that a checkout on Windows gives the same digest."""
    return text.replace(b"\r\n", b"\n")


_RULE = "import-outside-bundle"


def outside_imports(project: Project, bundle: Bundle) -> list[Diagnostic]:
    """Reports each import of project code that is not in the bundle."""
    skill_id = bundle.skill_id
    packages = (
        (project.handlers, {f"{skill_id}/{name}": data for name, data in bundle.handlers.items()}),
        (
            project.generated,
            {f"{skill_id}/{name}": data for name, data in bundle.generated.items()},
        ),
        *((folder, bundle.below(f"shared/{name}")) for name, folder in project.shared.items()),
    )
    return [
        found
        for folder, files in packages
        for name, source in files.items()
        if name.endswith(".py")
        for found in _check_imports(project, skill_id, folder, name, source)
    ]


def _check_imports(
    project: Project, skill_id: str, folder: Path, name: str, source: bytes
) -> Iterator[Diagnostic]:
    path = project.relative(folder / name)
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError) as error:
        place = Location(path, getattr(error, "lineno", None) or 1)
        yield Diagnostic(_RULE, "this file is not valid Python", place, skill=skill_id)
        return
    package = ".".join((folder.name, *Path(name).parent.parts))
    for node, module in imports_in(tree):
        if _is_outside(project, skill_id, (folder / name).parent, module, package):
            yield Diagnostic(
                _RULE,
                f"{module} is project code that the bundle of {skill_id} does not hold",
                Location(path, node.lineno, node.col_offset + 1),
                hint="list its package under `shared` in [tool.skillc], "
                "move it into this skill's package, or install it on the gateways as a library",
                skill=skill_id,
            )


def _is_outside(project: Project, skill_id: str, here: Path, module: str, package: str) -> bool:
    try:
        top, *rest = resolve_name(module, package).split(".")
    except ImportError:  # The relative import goes above the top package.
        return True
    if top in ("skills", "generated"):
        return rest[:1] != [skill_id]
    if (
        top in ("skillc", *project.shared)
        or top in sys.stdlib_module_names
        or not top.isidentifier()
    ):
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
    # An editable install is inside the project, but a virtual environment may be too.
    return any(place.is_relative_to(project.root) and not _is_library(place) for place in installed)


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
