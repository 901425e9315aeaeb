"""Specs written by others."""

import re

import pytest

from skillc.compiler.diff import compare
from skillc.compiler.spec.load import load_spec
from skillc.core.contract.reader import load_contract
from skillc.core.jsonvalue import dumps
from support.projects import REPOSITORY

FOLDER = REPOSITORY.parent / "shared/conformance/real"
ROWS = [
    row.split("\t") for index in FOLDER.glob("index.tsv") for row in index.read_text().splitlines()
]
# The invalid ones do not load, so they have no contract to compare.
SPECS = [next(FOLDER.glob(f"{name}.*")) for name, valid, *_ in ROWS if valid == "yes"]


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.stem)
def test_unchanged_against_itself_and_with_every_component_renamed(workspace, path):
    workspace.write(f"specs/public/openapi{path.suffix}", path.read_bytes())
    contract = load_spec(workspace.project, "public", validate=False).contract
    published = dumps(contract.document)
    assert compare(contract, load_contract(published.encode())) == []

    renamed = load_contract(re.sub('"#/components/schemas/', r"\g<0>New", published).encode())
    named = renamed.schemas.definitions
    named.update({f"New{name}": named.pop(name) for name in list(named)})
    assert compare(contract, renamed) == []
