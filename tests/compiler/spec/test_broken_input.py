"""Whatever the loader is fed, it gives diagnostics or a contract that works."""

import copy
import json
import random

import pytest
import yaml

from skillc.compiler.lint import lint
from skillc.compiler.spec.code_hash import code_hash
from skillc.compiler.spec.validation import structure_errors
from skillc.core.contract.reader import load_contract
from skillc.core.diagnostics import DiagnosticError, as_text
from skillc.core.jsonvalue import descendants, dumps
from skillc.core.schema.validator import validator_for
from support.specs import as_json, document, load, ref

pytestmark = pytest.mark.slow


ROUNDS = 250
KEYS = """
    $ref $id $anchor $dynamicRef $dynamicAnchor $schema $defs type enum const items allOf oneOf not
    if then properties patternProperties required pattern format default example examples nullable
    minimum exclusiveMinimum multipleOf maxLength discriminator mapping dependencies schema content
    in name style parameters responses headers links callbacks security get default 200 4XX x-skill
    x-pii x-timeout x-lint-ignore x-skillc-added x-skillc-authored operationRef webhooks pathItems
""".split()  # noqa: SIM905
VALUES = [
    *(None, True, False, 0, -1, 1.5, 1e30, 10**40, "", "a", "string", "path", "(", "{", "\0", "é"),
    *("#", "#/", "#/paths", "#/info/title", "#/components/schemas/A", "#/components/schemas/A/x"),
    *("#/components/responses/R", "#/paths/~1things", "up.yaml", "t.sql", ".", "#a", "urn:a"),
    *("http://json-schema.org/draft-04/schema#", [], {}, [{}], [[]], ["a"], {"a": {}}, {"a": "b"}),
]
SNIPPETS = [b"\t", b"\n", b": ", b"- ", b"&a ", b"*a ", b"<<: ", b"!!", b"'", b"[", b"{", b"\xff"]
SNIPPETS += [b'"', b"\\u", b"\\ud800", b"---\n", b"|", b"? ", b"%", b"#", b"\0", b"\xc2\x85"]


def sound(version):
    text = {"type": "string", "maxLength": 5, "pattern": "^a", "default": "a"}
    thing = {"type": "object", "required": ["a"], "properties": {"a": text, "b": ref("B")}}
    union = {"oneOf": [ref("A"), {"type": "array", "items": {"type": "number", "minimum": 0}}]}
    answer = {"description": "A.", "headers": {"H": {"schema": text}}} | as_json(ref("A"))
    answer["links"] = {"l": {"operationId": "send"}}
    operation = {
        "parameters": [{"$ref": "#/components/parameters/P"}],
        "responses": {
            "202": answer,
            "404": answer,
            "default": {"$ref": "#/components/responses/R"},
        },
        "security": [{"key": ["a"]}],
    }
    parameter = {"name": "p", "in": "query", "schema": text, "examples": {"e": {"value": "a"}}}
    query = {"sql": "SELECT a FROM t WHERE a = :a", "params": {"a": text}}
    skill = {
        "database": {"schema": "t.sql", "queries": {"q": query}},
        "upstreams": {"up": {"spec": "up.yaml", "operations": ["send"]}},
        "settings": {"s": text},
    }
    main = document(
        ref("A"),
        version=version,
        operation=operation,
        schemas={"A": thing, "B": union | {"discriminator": {"propertyName": "a"}}},
        components={"responses": {"R": answer}, "parameters": {"P": parameter}},
        x_skill=skill,
    )
    return json.loads(json.dumps(main))


def with_broken_values(main, rng):
    main = copy.deepcopy(main)
    for _ in range(rng.randint(1, 2)):
        nodes = [node for node in descendants(main) if isinstance(node, dict | list)]
        node, value = rng.choice(nodes), copy.deepcopy(rng.choice([*VALUES, *nodes[::4]]))
        if isinstance(node, list):
            node.insert(rng.randint(0, len(node)), value)
        elif node and rng.random() < 0.2:
            del node[rng.choice(list(node))]
        else:
            node[rng.choice(list(node) if node and rng.random() < 0.4 else KEYS)] = value
    return json.dumps(main).encode()


def with_broken_bytes(main, rng):
    text = json.dumps(main) if rng.random() < 0.3 else yaml.dump(main, Dumper=yaml.CSafeDumper)
    data = bytearray(text.encode())
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        data[start : start + rng.choice([0, 0, 1, 5, 5000])] = rng.choice(SNIPPETS)
    return bytes(data)


def loads_soundly(workspace, main, upstream):
    try:
        spec = load(workspace, main, {"up.yaml": upstream, "t.sql": "CREATE TABLE t (a TEXT)"})
    except DiagnosticError as findings:
        assert all(
            diagnostic.location and diagnostic.message and diagnostic.hint
            for diagnostic in findings.diagnostics
        )
        assert as_text(findings.diagnostics).encode()
        return False
    contract = load_contract(dumps(spec.contract.document).encode())
    invalid = list(structure_errors(contract.document, is_30=False))
    assert not invalid, invalid
    for site in spec.sites("schema"):
        validator_for(spec.contract.schemas.compile(site.node), "request").issues({"a": ["a", 1]})
    assert code_hash(workspace.project, spec)
    as_text(lint(workspace.project, spec))
    return True


@pytest.mark.parametrize("breaking", [with_broken_values, with_broken_bytes])
def test_broken_input_gets_only_diagnostics(workspace, breaking):
    loaded = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        main = sound(rng.choice(["3.0.3", "3.1.0"]))
        files = (breaking(main, rng), main) if seed % 5 else (main, breaking(main, rng))
        try:
            loaded += loads_soundly(workspace, *files)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert 0 < loaded < ROUNDS / 2
