"""What `pip install` brings."""

from pathlib import PurePosixPath
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

from support.projects import REPOSITORY

pytestmark = pytest.mark.slow


def test_the_wheel_holds_the_tool_and_its_data_and_nothing_else(tmp_path):
    (wheel,) = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as archive:
        names = set(archive.namelist())
    parts = [PurePosixPath(name).parts for name in names]
    assert {each[0] for each in parts if not each[0].endswith(".dist-info")} == {"skillc"}
    assert not [each for each in parts if any(p.startswith((".", "__pycache__")) for p in each)]
    homes = {"src/skillc": "skillc"}
    homes |= {name: f"skillc/_data/{name}" for name in ("templates", "specs", "src/skills")}
    wanted = {
        f"{home}/{path.relative_to(REPOSITORY / folder).as_posix()}"
        for folder, home in homes.items()
        for path in (REPOSITORY / folder).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert wanted == {name for name in names if name.startswith("skillc/")}
