"""`skillc release`: checks a skill, stores its bundle and writes its migration.

Every check runs first, so that a refused release changes nothing.
"""

import os
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from skillc.checks.release.bundling import build_bundle, outside_imports
from skillc.checks.scan import scan
from skillc.compiler.codegen.generate import generate
from skillc.compiler.codegen.writer import ROW, changes_for
from skillc.compiler.spec.code_hash import code_hash, sources_json, template_overrides
from skillc.compiler.spec.load import load_spec
from skillc.compiler.spec.model import Spec
from skillc.core import builtin as resources
from skillc.core.diagnostics import Diagnostic, DiagnosticError, Location, any_fails, summarise
from skillc.core.errors import RefusedError
from skillc.core.formats.code_hash import SOURCES
from skillc.core.formats.registry import FORMAT, registry_sql
from skillc.core.project import Project
from skillc.registry import history
from skillc.registry.connection import Registry
from skillc.registry.location import database_url, opened
from skillc.registry.releases import approvals, checks, versions
from skillc.registry.releases.approvals import Policy, Signature, Signer
from skillc.registry.releases.bundle import Bundle
from skillc.registry.releases.checks import CheckReport
from skillc.runtime.db import connect, sqlite_path

_NOT_RUN_BY_GATEWAYS = ("routes.py.jinja", "wrappers.py.jinja")


@dataclass(frozen=True)
class Release:
    bundle: Bundle
    digest: str
    """The stored bundle's digest. An earlier skillc may have built it from the same sources."""
    was_stored: bool
    migrations: list[Path]
    diagnostics: list[Diagnostic]


def release(
    project: Project,
    skill_id: str,
    url: str,
    actor: str,
    *,
    key: Signer | None = None,
    policy: Policy | None = None,
    run_check: Callable[[], CheckReport] | None = None,
) -> Release:
    """With `key`, it signs as `actor`. `run_check` gives the report to store, or refuses."""
    bundle, diagnostics = _checked_bundle(project, skill_id)
    _check_migrations(project, bundle)
    report = run_check() if run_check else None
    if (
        report
        and code_hash(project, load_spec(project, skill_id, validate=False)) != bundle.code_hash
    ):
        raise _changed_meanwhile(skill_id)
    with opened(url) as db:
        stored = versions.check_storable(db, bundle)
        if (key or report) and stored not in (None, bundle.digest):
            raise RefusedError(
                f"the stored bundle of {skill_id} version {bundle.version} has other generated "
                "code or libraries than yours, so it cannot be signed or checked here; "
                "release a new version"
            )
        earlier = approvals.signatures(db, skill_id, bundle.version, bundle.digest)
        if checks.load(db, skill_id, bundle.version):
            report = None  # A version keeps the report of its first release.
        signature = None
        if key and (report or not _has_signed(earlier, key, actor)):
            checked = report.digest if report else None
            signature = approvals.sign(key, "release", bundle, actor, check=checked, policy=policy)
        digest = versions.store(db, bundle, actor)
        if report or signature:
            with history.change(db, actor):
                if report:
                    checks.store(db, bundle, report, actor)
                if signature:
                    approvals.store(db, signature)
    # This comes last, since a migration is permanent. If it fails, releasing again writes it.
    return Release(bundle, digest, bool(stored), _write_migrations(project, bundle), diagnostics)


def _has_signed(signatures: list[Signature], key: Signer, person: str) -> bool:
    return any(
        (found.statement.action, found.statement.person, found.public_key)
        == ("release", person, key.public_key)
        for found in signatures
    )


def _changed_meanwhile(skill_id: str) -> RefusedError:
    return RefusedError(f"the sources of {skill_id} changed while they were checked; release again")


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
    sources = {project.generated / skill_id / SOURCES: sources_json(project, spec).encode()}
    if bundle.code_hash != scanned or changes_for(sources):
        raise _changed_meanwhile(skill_id)
    return bundle, found


def refusals(project: Project, spec: Spec) -> list[Diagnostic]:
    """What `release` would refuse, beyond lint, stale generated code and the scan.

    It asks only an SQLite registry. migrations/ stands in for a server, which may be production.
    """
    found = _replaced_templates(project)
    try:
        bundle = build_bundle(project, spec)
        found += outside_imports(project, bundle)
        _check_migrations(project, bundle)
        _check_local_registry(database_url(os.environ, project.state), bundle)
    except RefusedError as refusal:
        found.append(spec.diagnostic("release-refused", str(refusal), "/x-skill/version"))
    return found


def _check_local_registry(url: str, bundle: Bundle) -> None:
    """Connects directly, since `opened` would upgrade the registry's format."""
    if (path := sqlite_path(url)) and path.is_file():
        with closing(Registry(connect(url))) as db:
            if db.has_table("skillc_bundles"):
                versions.check_storable(db, bundle)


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


_STAMP = "%Y%m%d%H%M%S"


def _check_migrations(project: Project, bundle: Bundle) -> None:
    """Refuses a version that migrations/ has with other content, even if the registry is new."""
    for path in _existing_migrations(project.migrations, bundle.skill_id, bundle.version):
        if bundle.code_hash.encode() not in path.read_bytes():
            raise RefusedError(
                f"{bundle.skill_id} version {bundle.version} is already released with other "
                f"content, in {project.relative(path)}; "
                "raise x-skill.version and run `skillc generate`"
            )


def _write_migrations(project: Project, bundle: Bundle) -> list[Path]:
    """Writes the missing migrations for the tables and the row, and returns their paths."""
    wanted = {
        ("skillc", FORMAT): registry_sql().encode(),
        (bundle.skill_id, bundle.version): bundle.generated[ROW],
    }
    folder, written = project.migrations, []
    folder.mkdir(parents=True, exist_ok=True)
    for (name, version), text in wanted.items():
        if not _existing_migrations(folder, name, version):
            path = folder / f"{_next_stamp(folder)}_{name}_v{version}.sql"
            unfinished = path.with_name(f".{path.name}.tmp")
            unfinished.write_bytes(text)
            written.append(unfinished.replace(path))
    return written


def _existing_migrations(folder: Path, name: str, version: int) -> list[Path]:
    pattern = re.compile(rf"[0-9]+_{name}_v{version}\.sql")
    return [path for path in sorted(folder.glob("*.sql")) if pattern.fullmatch(path.name)]


def _next_stamp(folder: Path) -> str:
    """Returns a timestamp later than all others, which the Supabase CLI orders migrations by."""
    now = datetime.now(UTC).strftime(_STAMP)
    stamps = (re.match("[0-9]{14}", path.name) for path in folder.glob("*.sql"))
    last = max((found[0] for found in stamps if found), default="")
    if now > last:
        return now
    try:
        moment = datetime.strptime(last, _STAMP).replace(tzinfo=UTC)
        return (moment + timedelta(seconds=1)).strftime(_STAMP)
    except (ValueError, OverflowError):  # The number is not a timestamp.
        return str(int(last) + 1)
