"""Correct skills, each with bugs that can be planted in it. A model wrote both."""

from pathlib import Path

import yaml

_HERE = Path(__file__).parent
SKILLS = sorted(path.parent.name for path in _HERE.glob("*/bugs.yaml"))


def bugs_of(skill: str) -> dict[str, dict]:
    return yaml.safe_load((_HERE / skill / "bugs.yaml").read_bytes())


def write_skill(root: Path, skill: str, *bugs: str) -> None:
    """Adds the skill, with these bugs, to the project at `root`."""
    for source in (_HERE / skill).glob("*.*"):
        text = source.read_text(encoding="utf-8")
        for bug in bugs:
            for old, new in bugs_of(skill)[bug].get(source.name, {}).items():
                if old not in text:
                    raise ValueError(f"{bug}: {source.name} lacks {old!r}")
                text = text.replace(old, new, 1)
        if source.name != "bugs.yaml":
            folder = root / ("src/skills" if source.suffix == ".py" else "specs") / skill
            folder.mkdir(parents=True, exist_ok=True)
            (folder / source.name).write_text(text, encoding="utf-8")
