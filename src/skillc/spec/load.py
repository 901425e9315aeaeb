"""From a skill's files to its `Spec`, or to every fault in them."""

import os
from dataclasses import replace
from pathlib import Path

from skillc.contract.reader import read_contract
from skillc.diagnostics import Diagnostic, Findings, Location
from skillc.project import SPEC_NAMES, Project, id_fault
from skillc.spec.document import load_document
from skillc.spec.files import Files, Unresolved
from skillc.spec.model import Spec
from skillc.spec.publish import publish
from skillc.spec.skill_block import complete_skill

RESERVED_ID = "skillc"


def load_spec(project: Project, skill_id: str, *, validate: bool = True) -> Spec:
    """Raises Findings. `validate=False` saves the last run of openapi-spec-validator itself."""
    folder = project.specs / skill_id
    main, *others = [folder / name for name in SPEC_NAMES if os.path.lexists(folder / name)] or [
        folder / SPEC_NAMES[0]
    ]
    files = Files(project)
    if fault := id_fault(skill_id, RESERVED_ID):
        message = f"the folder's name {skill_id!r} cannot be a skill's id: {fault}"
        files.faults.append(_of_file(project.relative(main), "id", message, "rename the folder"))
    for other in others:
        message = f"{main.name} is already this skill's spec"
        files.faults.append(_of_file(project.relative(other), "id", message, "keep only one"))
    return load_file(files, main, skill_id, strict=project.strict, validate=validate)


def load_file(
    files: Files, main: Path, skill_id: str, *, strict: bool, validate: bool = True
) -> Spec:
    try:
        document = load_document(files, main, validate=validate)
        complete_skill(files, document, skill_id, strict=strict, validate=validate)
    except Unresolved as fault:
        if fault.message:
            name = files.project.relative(main)
            files.faults.append(_of_file(name, "reference", fault.message, fault.hint))
    if files.faults:
        raise Findings(replace(each, skill=skill_id) for each in files.faults)
    parsed = {
        Path(os.path.relpath(path, main.parent)).as_posix() if index else "": source.value
        for index, (path, source) in enumerate(files.sources.items())
    }
    contract = read_contract(publish(document, skill_id))
    return Spec(contract, tuple(files.sources), parsed, document.origins)


def _of_file(name: str, rule: str, message: str, hint: str) -> Diagnostic:
    return Diagnostic(rule, message, Location(name), hint=hint)
