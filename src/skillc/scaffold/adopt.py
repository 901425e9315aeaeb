"""The files of a new skill whose spec is an existing document, with all that it refers to."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from skillc.errors import SkillcError
from skillc.project import SPEC_NAMES, Project
from skillc.scaffold.editing import Editor
from skillc.spec.files import Files
from skillc.spec.load import load_file
from skillc.spec.source import Source

_OUTSIDE = "shared"
"""The folder for files that lay outside the document's own."""
_PLAIN_PATHS = (("x-skill", "database"), ("x-skill", "upstreams"))


def adopted_files(project: Project, skill_id: str, document: Path) -> dict[Path, bytes]:
    """Raises Findings, which point into the originals."""
    if not document.is_file():
        raise SkillcError(f"there is no file {document}; --from takes a document on this machine")
    main = document.resolve()
    files = Files(project, _reach(main))
    load_file(files, main, skill_id, strict=False)
    homes = _homes(project.specs / skill_id, list(files.sources))
    editors = {path: Editor(source) for path, source in files.sources.items()}
    for origin, (written, target) in files.links.items():
        path = origin.source.path
        old, new = _between(path, target), _between(homes[path], homes[target])
        if new != old or os.path.normpath(written) != old:
            is_uri = origin.steps[:2] not in _PLAIN_PATHS or origin.steps[-1] == "$ref"
            pattern = re.escape(written).replace("/", r"\\?/")
            editors[path].replace(origin.steps, pattern, quote(new) if is_uri else new)
    _mark_not_strict(files.sources[main], editors[main])
    return {homes[path]: editor.result().encode() for path, editor in editors.items()}


def _reach(main: Path) -> Path:
    """How far a stranger's document may refer: through its repository, or one folder up."""
    for folder in main.parents[:-1]:
        if (folder / ".git").exists():
            return folder
        if folder.name.startswith("."):  # Files refuses what is hidden below its root.
            return folder
    return main.parents[1] if len(main.parents) > 2 else main.parent


def _homes(folder: Path, paths: list[Path]) -> dict[Path, Path]:
    main, *others = paths
    homes = {main: folder / ("openapi.json" if main.suffix.lower() == ".json" else "openapi.yaml")}
    common = Path(os.path.commonpath([path.parent for path in paths]))
    taken = {folder / name for name in SPEC_NAMES}
    for path in sorted(others, key=lambda path: not path.is_relative_to(main.parent)):
        if path.is_relative_to(main.parent):
            home = folder / path.relative_to(main.parent)
        else:
            home = folder / _OUTSIDE / path.relative_to(common)
        while home in taken:
            home = home.with_stem(f"{home.stem}_")
        taken.add(home)
        homes[path] = home
    return homes


def _between(source: Path, target: Path) -> str:
    return Path(os.path.relpath(target, source.parent)).as_posix()


def _mark_not_strict(source: Source, editor: Editor) -> None:
    skill = source.value.get("x-skill")
    if skill is None:
        block, flow = "x-skill:\n  strict: false", '"x-skill": {"strict": false}'
        editor.insert((), block, flow, after="openapi")
    elif "strict" not in skill:
        editor.insert(("x-skill",), "strict: false", '"strict": false')
    elif skill["strict"]:
        editor.replace(("x-skill", "strict"), r"true|True|TRUE|\*[\w-]+", "false")
