"""Gathers a skill's bundle from the working tree."""

from skillc.codegen.build import build_skill
from skillc.project import Project
from skillc.registry.bundle import Bundle
from skillc.spec.code_hash import handler_files, template_overrides
from skillc.spec.model import Spec


def build_bundle(project: Project, spec: Spec) -> Bundle:
    """The generated code is made anew, so nothing else that lies in its folder gets in."""
    handlers = handler_files(project, spec.contract.skill_id)
    settings = {"rules": project.rules, "scan": project.scan}
    return Bundle.build(
        spec.contract,
        parsed=spec.parsed,
        settings={table: dict(sorted(values.items())) for table, values in settings.items()},
        sources={project.relative(path): _unix(path.read_bytes()) for path in spec.files},
        templates={name: _unix(data) for name, data in template_overrides(project).items()},
        # A data file keeps its bytes, since a handler may depend on them.
        handlers={n: _unix(data) if n.endswith(".py") else data for n, data in handlers.items()},
        generated={name: text.encode() for name, text in build_skill(project, spec).items()},
    )


def _unix(text: bytes) -> bytes:
    """So that a checkout on Windows gives the same digest."""
    return text.replace(b"\r\n", b"\n")
