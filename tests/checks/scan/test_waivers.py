import json

import pytest

from skillc.checks.scan.waivers import find_waivers
from support.gate import AWS_KEY, PASSWORD, SPEC, configure, scanned, tool
from support.projects import Workspace

HANDLERS = f"""\
import socket  # scan-ignore: direct-network -- only its constants are used
# scan-ignore: dynamic-code, bandit-B301 -- the text is our own
value = max(
    eval(text),
    pickle.loads(data),
)
eval(text)
eval(text)  # scan-ignore: dynamic-code
eval(text)  # scan-ignore: dynamic-code -- ...
eval(text)  # scan-ignore: subprocess -- the wrong rule
eval(text)  # scan-ignore: dynamic-cod -- a typo
eval("# scan-ignore: dynamic-code -- a string is no comment")
password = "{PASSWORD}"  # scan-ignore: secret -- {PASSWORD} opens only the demo, like {AWS_KEY}
# scan-ignore: unscannable in data/places.zip -- postcodes, no code
# scan-ignore: dynamic-code in ../other/handlers.py -- not this skill's to waive
"""


@pytest.fixture(scope="module")
def waived(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("waivers"))
    configure(workspace, semgrep=tool("semgrep"), require=["all"])
    workspace.spec("greeter", f"x-a: {AWS_KEY}  # scan-ignore: secret -- revoked{SPEC}")
    document = {"x-why": "scan-ignore: secret -- also revoked", "x-a": AWS_KEY}
    workspace.write("specs/greeter/extra.json", document)
    workspace.handlers("greeter", HANDLERS)
    workspace.write("src/skills/greeter/data/places.zip", b"PK")
    workspace.write("src/skills/greeter/.hidden", "# scan-ignore: dynamic-code in handlers.py -- x")
    workspace.spec("other", SPEC)
    workspace.handlers("other", "eval(text)")
    workspace.report = scanned(workspace, expect=1)
    return workspace


def at(workspace, ending, line):
    found = workspace.report["diagnostics"]
    return {
        f["rule"]: f["waiver"] for f in found if f["file"].endswith(ending) and f["line"] == line
    }


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (1, {"direct-network": "only its constants are used"}),
        (4, {"dynamic-code": "the text is our own"}),
        (5, {"bandit-B301": "the text is our own"}),
        (7, {"dynamic-code": None}),
        (8, {"dynamic-code": None, "bad-waiver": None}),
        (9, {"dynamic-code": None, "bad-waiver": None}),
        (10, {"dynamic-code": None, "unused-waiver": None}),
        (11, {"dynamic-code": None, "bad-waiver": None}),
        (12, {"dynamic-code": None}),
        (13, {"secret": "*** opens only the demo, like ***"}),
        (15, {"unused-waiver": None}),
    ],
)
def test_a_waiver_needs_its_rule_its_place_and_a_reason(waived, line, expected):
    assert at(waived, "greeter/handlers.py", line) == expected


def test_files_other_than_python_can_be_waived(waived):
    assert at(waived, "greeter/openapi.yaml", 1) == {"secret": "revoked"}
    assert at(waived, "extra.json", 3) == {"secret": "also revoked"}
    assert at(waived, "places.zip", 1) == {"unscannable": "postcodes, no code"}


def test_a_waiver_that_a_reviewer_would_not_see_does_not_count(waived):
    assert at(waived, ".hidden", 1) == {"bad-waiver": None}
    assert at(waived, "other/handlers.py", 1) == {"dynamic-code": None}


def test_a_waived_finding_is_shown_and_fails_nothing(workspace):
    configure(workspace)
    workspace.spec("greeter", SPEC)
    workspace.handlers("greeter", f"key = '{AWS_KEY}'  # scan-ignore: secret -- revoked in May")
    text = workspace.run("scan").stdout
    assert "handlers.py:1:8: waived: " in text
    assert "reason: revoked in May" in text
    sarif = workspace.run("scan", "--format", "sarif").stdout
    assert json.loads(sarif)["runs"][0]["results"][-1]["suppressions"] == [
        {"kind": "inSource", "justification": "revoked in May"}
    ]
    assert AWS_KEY not in text + sarif


def test_a_bundle_s_waivers_are_listed_without_secrets():
    listed = list(map(str, find_waivers({"handlers.py": HANDLERS.encode(), "a.bin": b"\xff"})))
    assert listed[0] == "handlers.py:1:18: direct-network: only its constants are used"
    assert listed[-3:-1] == [
        "handlers.py:13:30: secret: *** opens only the demo, like ***",
        "handlers.py:14:3: unscannable in data/places.zip: postcodes, no code",
    ]
    assert len(listed) == 7
