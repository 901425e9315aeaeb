"""A schema that a skill reaches in several ways has one class."""

import json

from support.skills import document, echo, generated, ref

SHARED = {
    "NewClaim": {
        "type": "object",
        "properties": {
            "tags": {"$ref": "#/Tags"},
            "owner": {"type": "object", "properties": {"name": {"type": "string"}}},
        },
    },
    "Tags": {"type": "array", "items": {"type": "string"}},
    "Note": {"type": "object", "properties": {"text": {"type": "string"}}},
}


def shared(name):
    return {"$ref": f"../shared.json#/{name}"}


def holder(item):
    return {
        "Holder": {"type": "object", "properties": {"item": ref("Item")}},
        "Item": {"type": "object", "properties": {"value": {"type": item}}},
    }


def intake(workspace):
    workspace.write("specs/shared.json", SHARED)
    paths = {"/file": echo("file", shared("NewClaim")), "/hold": echo("hold", ref("Holder"))}
    notes = {"/note": echo("note", shared("Note"))}
    workspace.write("specs/claims/openapi.json", document(paths | notes, holder("string")))
    workspace.write("specs/archive/openapi.json", document(notes))
    calls = {"claims": ["file", "hold", "note"], "archive": ["note"]}
    return generated(workspace, "intake", document(paths, holder("integer"), skills=calls))


def classes(models):
    return {name for name, one in vars(models).items() if hasattr(one, "__schema__")}


def test_only_schemas_that_differ_have_classes_of_their_own(workspace):
    assert classes(intake(workspace).models) == {
        *("NewClaim", "NewClaimOwner", "ClaimsNote"),
        *("Holder", "Item", "ClaimsHolder", "ClaimsItem"),
    }
    assert "body: models.NewClaim" in workspace.read("generated/intake/operations.py")


def test_a_recorded_name_stays_as_another_name_for_the_class(workspace):
    key = "/x-skill/called/claims/document/components/schemas/NewClaim"
    recorded = {"format": 1, "classes": {key: "ClaimsNewClaim"}}
    workspace.write("generated/intake/names.json", recorded)
    models = intake(workspace).models
    assert models.ClaimsNewClaim is models.NewClaim
    assert json.loads(workspace.read("generated/intake/names.json"))["classes"][key]
