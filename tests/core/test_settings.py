"""`[tool.skillc]` in pyproject.toml."""

import pytest

from skillc.core.errors import SkillcError
from support.projects import Workspace


def test_settings_replace_their_defaults(tmp_path):
    settings = 'handlers = "app/skills"\nlimits.spec_depth = 7\nrules.bounded-string = "off"'
    project = Workspace(tmp_path, settings).project
    assert (project.handlers, project.specs) == (tmp_path / "app/skills", tmp_path / "specs")
    assert (project.limits.spec_depth, project.limits.spec_nodes) == (7, 2_000_000)
    assert (project.strict, project.rules) == (True, {"bounded-string": "off"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("strct = true", "[tool.skillc]: unknown key 'strct'; did you mean 'strict'?"),
        ("strict = 1", "[tool.skillc]: strict must be true or false"),
        ("specs = 2026-01-31", "[tool.skillc]: specs must be a string"),
        ('specs = "../specs"', "specs must be a folder inside the project"),
        ('generated = "build"', "generated must end in 'generated'"),
        ("limits = []", "[tool.skillc]: limits must be a table"),
        ("limits.depth = 5", "[tool.skillc.limits]: unknown key 'depth'"),
        ("limits.spec_depth = 0", "spec_depth must be a whole number of at least 1"),
        ("limits.spec_depth = true", "spec_depth must be a whole number"),
        ("limits.spec_bytes = 1e6", "spec_bytes must be a whole number"),
        ('rules.x = "warn"', "[tool.skillc.rules]: x must be error, warning or off"),
        ("rules.x = []", "[tool.skillc.rules]: x must be error, warning or off"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, settings, message):
    with pytest.raises(SkillcError) as refusal:
        _ = Workspace(tmp_path, settings).project
    assert message in str(refusal.value)
