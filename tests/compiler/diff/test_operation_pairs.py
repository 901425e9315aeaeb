"""Pairs of whole specs, compared both ways."""

import pytest

from skillc.compiler.diff import compare
from support.changes import INTEGER, NUMBER, STRING, answer, array, content, load, obj, verdict
from support.changes import document as doc

BREAKS, MAYBE, REVIEW, SAFE = "breaking", "possibly breaking", "review", "safe"


def param(name="q", place="query", schema=STRING, **more):
    return doc(parameters=[{"name": name, "in": place, "schema": schema, **more}])


def by_id(name="id", schema=STRING, **more):
    parameter = {"name": name, "in": "path", "required": True, "schema": schema, **more}
    return doc(f"/notes/{{{name}}}", parameters=[parameter])


def plus(spec, path, method="get"):
    item = spec["paths"].get(path, {}) | {method: {"responses": {"200": answer()}}}
    return spec | {"paths": spec["paths"] | {path: item}}


def body(*media_types, **more):
    return doc(requestBody={"content": {each: {"schema": STRING} for each in media_types}, **more})


def statuses(*names):
    return doc(responses={name: answer(STRING) for name in names})


def answering(**response):
    return doc(responses={"200": answer(**response)})


def header(name="X-Rate", schema=INTEGER, **more):
    return answering(headers={name: {"schema": schema, **more}})


def scopes(*alternatives):
    key = {"type": "oauth2", "flows": {}}
    needed = [{"key": list(each)} for each in alternatives]
    return doc(security=needed, top={"components": {"securitySchemes": {"key": key}}})


def skill(spec=None, **block):
    return (spec or doc()) | {"x-skill": block}


JSON, CSV = "application/json", "text/csv"
LIST = array(STRING)
SHARED = {"components": {"parameters": {"Q": {"name": "q", "in": "query", "schema": STRING}}}}
OLD_STYLE = {"type": "number", "nullable": True, "minimum": 0, "exclusiveMinimum": True}
DATED = param(schema=STRING | {"format": "date-time"})

# name: (first, second, the verdict from first to second, its rule, the verdict back)
PAIRS = {
    "operation": (plus(doc(), "/tags"), doc(), BREAKS, "operation-removed", SAFE),
    "second method": (doc(), plus(doc(), "/notes"), SAFE, "operation-added", BREAKS),
    "method": (doc(), doc(method="put"), BREAKS, "operation-removed", BREAKS),
    "path": (doc(), doc("/memos"), BREAKS, "operation-removed", BREAKS),
    "shadow": (by_id(), plus(by_id(), "/notes/all"), BREAKS, "operation-shadowed", BREAKS),
    "no shadow": (
        by_id(schema=INTEGER),
        plus(by_id(schema=INTEGER), "/notes/all"),
        SAFE,
        "operation-added",
        BREAKS,
    ),
    "deprecated": (doc(), doc(deprecated=True), SAFE, "operation-deprecated", "same"),
    "optional parameter": (doc(), param(), SAFE, "parameter-added", BREAKS),
    "required parameter": (doc(), param(required=True), BREAKS, "parameter-added", BREAKS),
    "now required": (param(), param(required=True), BREAKS, "required-changed", SAFE),
    "moved": (param(), param(place="cookie"), BREAKS, "parameter-removed", BREAKS),
    "query case": (param("q"), param("Q"), BREAKS, "parameter-removed", BREAKS),
    "header case": (param("X-A", "header"), param("x-a", "header"), "same", None, "same"),
    "parameter schema": (param(schema=NUMBER), param(schema=INTEGER), BREAKS, "type-changed", SAFE),
    "parameter default": (
        param(schema=INTEGER | {"default": 20}),
        param(schema=INTEGER | {"default": 50}),
        BREAKS,
        "default-changed",
        BREAKS,
    ),
    "explode": (
        param(schema=LIST),
        param(schema=LIST, explode=False),
        BREAKS,
        "style-changed",
        BREAKS,
    ),
    "explode of a scalar": (param(), param(explode=False), "same", None, "same"),
    "path style": (by_id(), by_id(style="label"), BREAKS, "style-changed", BREAKS),
    "path parameter name": (by_id(), by_id("key"), REVIEW, "tool-changed", REVIEW),
    "shared parameter": (
        param(),
        doc(top=SHARED, parameters=[{"$ref": "#/components/parameters/Q"}]),
        "same",
        None,
        "same",
    ),
    "3.0 to 3.1": (
        param(schema=OLD_STYLE) | {"openapi": "3.0.3"},
        param(schema={"type": ["number", "null"], "exclusiveMinimum": 0}),
        "same",
        None,
        "same",
    ),
    "optional body": (doc(), body(JSON), SAFE, "body-added", BREAKS),
    "required body": (doc(), body(JSON, required=True), BREAKS, "body-added", BREAKS),
    "body now required": (body(JSON), body(JSON, required=True), BREAKS, "required-changed", SAFE),
    "request media type": (body(JSON, CSV), body(JSON), BREAKS, "media-type-changed", SAFE),
    "request media range": (body("text/*"), body(CSV), BREAKS, "media-type-changed", SAFE),
    "response media type": (
        answering(**content(STRING)),
        answering(content={JSON: {"schema": STRING}, CSV: {}}),
        BREAKS,
        "media-type-changed",
        SAFE,
    ),
    "response body": (answering(schema=obj()), answering(), BREAKS, "body-removed", SAFE),
    "error status": (statuses("200"), statuses("200", "409"), BREAKS, "status-added", SAFE),
    "one of skillc's statuses": (
        statuses("200"),
        statuses("200", "404"),
        BREAKS,
        "status-added",
        SAFE,
    ),
    "success status": (statuses("200"), statuses("201"), BREAKS, "status-added", BREAKS),
    "status range": (statuses("200", "409"), statuses("200", "4XX"), BREAKS, "status-added", SAFE),
    "status under default": (statuses("default"), statuses("default", "409"), "same", None, "same"),
    "another schema than default's": (
        statuses("default"),
        doc(responses={"default": answer(STRING), "409": answer(INTEGER)}),
        BREAKS,
        "type-changed",
        BREAKS,
    ),
    "optional header": (answering(), header(), SAFE, "header-added", SAFE),
    "required header": (header(required=True), answering(), BREAKS, "header-removed", SAFE),
    "header now optional": (header(required=True), header(), BREAKS, "required-changed", SAFE),
    "header schema": (header(), header(schema=NUMBER), BREAKS, "type-changed", SAFE),
    "scope": (doc(), scopes(["write"]), BREAKS, "security-changed", REVIEW),
    "second scope": (scopes(["a"]), scopes(["a", "b"]), BREAKS, "security-changed", REVIEW),
    "alternative": (scopes(["a"], ["b"]), scopes(["a"]), BREAKS, "security-changed", REVIEW),
    "scope order": (scopes(["a", "b"], ["c"]), scopes(["c"], ["b", "a"]), "same", None, "same"),
    "operationId": (doc(), doc(operationId="putNote"), BREAKS, "tool-renamed", BREAKS),
    "operationId of no tool": (
        doc(**{"x-agent": False}),
        doc(operationId="putNote", **{"x-agent": False}),
        REVIEW,
        "tool-changed",
        REVIEW,
    ),
    "x-agent": (doc(), doc(**{"x-agent": False}), REVIEW, "tool-changed", REVIEW),
    "x-timeout": (doc(), doc(**{"x-timeout": 2}), REVIEW, "timeout-changed", REVIEW),
    "body limit": (doc(), skill(limits={"body_bytes": 1000}), BREAKS, "limit-changed", REVIEW),
    "row limit": (doc(), skill(limits={"rows": 5}), REVIEW, "limit-changed", REVIEW),
    "rich types": (DATED, skill(DATED, types="rich"), MAYBE, "types-changed", REVIEW),
    "prose": (doc(), doc(summary="Add", description="A note", tags=["a"]), "same", None, "same"),
}


@pytest.mark.parametrize("name", PAIRS)
def test_pair(workspace, name):
    first, second, forwards, rule, backwards = PAIRS[name]
    one, other = (load(workspace, each).contract for each in (first, second))
    changes = compare(one, other)
    assert (verdict(changes), verdict(compare(other, one))) == (forwards, backwards)
    assert (changes[0].rule if changes else None) == rule
