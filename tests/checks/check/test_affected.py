import pytest

from skillc.checks.check import is_affected
from support.gate import SPEC


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (["specs/a/schema.sql"], True),
        (["common/name.yaml"], True),
        (["src/skills/a/deep/data.csv"], True),
        (["lib/linked.py"], True),
        (["src/skills/shared/money.py"], True),
        (["templates/routes.py.jinja"], True),
        (["specs/a_b/openapi.yaml", "src/skills/a_b/handlers.py"], False),
        (["specs/removed/openapi.yaml", "src/skills/removed/handlers.py"], False),
        (["README.md", "generated/a/models.py"], False),
    ],
)
def test_a_skill_is_affected_by_its_spec_its_code_and_the_templates(workspace, changed, expected):
    spec_files = [workspace.spec("a", SPEC), workspace.root / "common/name.yaml"]
    workspace.spec("a_b", SPEC)
    workspace.handlers("a", "").with_name("link.py").symlink_to(
        workspace.write("lib/linked.py", "")
    )
    paths = [workspace.root / name for name in changed]
    assert is_affected(workspace.project, "a", spec_files, paths) is expected
