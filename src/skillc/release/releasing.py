"""`skillc release`: every check first, so that a refusal leaves nothing behind."""

from dataclasses import dataclass
from pathlib import Path

from skillc import resources
from skillc.codegen.generate import generate
from skillc.diagnostics import Diagnostic, DiagnosticError, Location, any_fails, summarise
from skillc.errors import RefusedError
from skillc.project import Project
from skillc.registry import versions
from skillc.registry.bundle import Bundle
from skillc.registry.location import opened
from skillc.release import migrations
from skillc.release.bundling import build_bundle
from skillc.release.imports import outside_imports
from skillc.scan import scan
from skillc.spec.code_hash import code_hash, template_overrides
from skillc.spec.load import load_spec

_NOT_RUN_BY_GATEWAYS = ("routes.py.jinja", "wrappers.py.jinja")


@dataclass(frozen=True)
class Release:
    bundle: Bundle
    digest: str
    """Of the stored bundle, which an earlier skillc may have made from the same sources."""
    was_stored: bool
    migrations: list[Path]
    diagnostics: list[Diagnostic]


def release(project: Project, skill_id: str, url: str, actor: str) -> Release:
    bundle, diagnostics = _checked_bundle(project, skill_id)
    migrations.check_unfrozen(project, bundle)
    with opened(url) as db:
        was_stored = versions.check_storable(db, bundle) is not None
        digest = versions.store(db, bundle, actor)
    # Last, since a migration is for good. Should it fail, releasing again writes it.
    return Release(bundle, digest, was_stored, migrations.freeze(project, bundle), diagnostics)


def _checked_bundle(project: Project, skill_id: str) -> tuple[Bundle, list[Diagnostic]]:
    report = generate(project, [skill_id], check=True)
    found = [*summarise(report.diagnostics), *report.drift, *_replaced_templates(project)]
    if any_fails(found):
        raise DiagnosticError(found)
    spec = load_spec(project, skill_id, validate=False)
    scanned = code_hash(project, spec)
    found += scan(project, [skill_id], load=lambda _: spec).diagnostics
    bundle = build_bundle(project, spec)
    found += outside_imports(project, bundle)
    if any_fails(found):
        raise DiagnosticError(found)
    checked = (project.generated / skill_id / "migration.sql").read_bytes()
    if bundle.code_hash != scanned or scanned.encode() not in checked:
        raise RefusedError(
            f"the sources of {skill_id} changed while they were checked; release again"
        )
    return bundle, found


def _replaced_templates(project: Project) -> list[Diagnostic]:
    own = template_overrides(project)
    return [
        Diagnostic(
            "replaced-template",
            f"a gateway validates from the stored contract, so a replaced {name} would not apply",
            Location(project.relative(project.templates / name)),
            hint="delete the template, or mount the generated router in your own application",
        )
        for name in _NOT_RUN_BY_GATEWAYS
        if name in own
        and own[name].splitlines() != (resources.TEMPLATES / name).read_bytes().splitlines()
    ]
