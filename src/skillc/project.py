"""A project's folders and settings, from `[tool.skillc]` in its pyproject.toml."""

import keyword
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from skillc.diagnostics import suggestion
from skillc.errors import SkillcError

SPEC_NAMES = ("openapi.yaml", "openapi.yml", "openapi.json")
RULE_LEVELS = ("error", "warning", "off")

_ID = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_FOLDERS = {
    "specs": "specs",
    "templates": "templates",
    "generated": "generated",
    "handlers": "src/skills",
    "migrations": "migrations",
}
_TYPES: dict[str, type] = {
    "strict": bool,
    **dict.fromkeys(_FOLDERS, str),
    **dict.fromkeys(("rules", "limits", "scan"), dict),
}


@dataclass(frozen=True)
class SpecLimits:
    spec_bytes: int = 20 * 1024 * 1024
    """All files of one spec together."""
    spec_nodes: int = 2_000_000
    """Values in one file, after its aliases are expanded."""
    spec_depth: int = 100


@dataclass(frozen=True)
class Project:
    root: Path
    strict: bool
    specs: Path
    templates: Path
    generated: Path
    handlers: Path
    migrations: Path
    rules: Mapping[str, str] = field(default_factory=dict)
    limits: SpecLimits = field(default_factory=SpecLimits)
    scan: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def find(cls, start: Path | None = None) -> "Project":
        """The project in `start` (default: the current folder) or the nearest one above it."""
        start = (start or Path.cwd()).resolve()
        for folder in (start, *start.parents):
            table = _skillc_table(folder / "pyproject.toml")
            if table is not None:
                return cls.from_table(folder, table)
        raise SkillcError(
            f"no pyproject.toml with a [tool.skillc] table in {start} or above it; "
            "run `skillc init` to make a project"
        )

    @classmethod
    def from_table(cls, root: Path, table: Mapping[str, Any]) -> "Project":
        check_table("tool.skillc", table, _TYPES)
        limits = table.get("limits", {})
        check_table("tool.skillc.limits", limits, {each.name: int for each in fields(SpecLimits)})
        for name, limit in limits.items():
            if limit < 1:
                raise _bad_setting("tool.skillc.limits", f"{name} must be at least 1")
        for rule, level in table.get("rules", {}).items():
            if level not in RULE_LEVELS:
                raise _bad_setting("tool.skillc.rules", f"{rule} must be error, warning or off")
        folders = {name: _folder(root, name, table.get(name)) for name in _FOLDERS}
        return cls(
            root=root,
            strict=table.get("strict", True),
            rules=table.get("rules", {}),
            limits=SpecLimits(**limits),
            scan=table.get("scan", {}),
            **folders,
        )

    @property
    def state(self) -> Path:
        """Cache and embedded databases."""
        return self.root / ".skillc"

    def skill_ids(self) -> list[str]:
        found = (path for name in SPEC_NAMES for path in self.specs.glob(f"*/{name}"))
        return sorted({path.parent.name for path in found if path.parent.name[0] != "."})

    def select(self, ids: Iterable[str] | None) -> list[str]:
        """The named skills, or every skill when none is named."""
        known = self.skill_ids()
        wanted = list(dict.fromkeys(ids or ()))
        for skill_id in wanted:
            if skill_id not in known:
                place = self.relative(self.specs)
                raise SkillcError(
                    f"no skill {skill_id!r} in {place}/; {suggestion(skill_id, known)}"
                )
        return wanted or known

    def relative(self, path: Path) -> str:
        """The path as diagnostics show it."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()


def id_error(name: str, reserved: str = "") -> str | None:
    """Why `name` cannot name a skill, an upstream, a query or a setting, if it cannot."""
    if not _ID.fullmatch(name):
        return "it must be lower-case words joined by single underscores, such as create_invoice"
    if keyword.iskeyword(name):
        return "it is a Python keyword"
    return "it is reserved" if name == reserved else None


def check_table(title: str, table: Mapping[str, Any], types: Mapping[str, type]) -> None:
    """Refuses unknown keys and values of the wrong type in a table of pyproject.toml."""
    words = {bool: "true or false", str: "a string", int: "a whole number", dict: "a table"}
    for key, value in table.items():
        if key not in types:
            raise _bad_setting(title, f"unknown key {key!r}; {suggestion(key, types)}")
        if type(value) is not types[key]:
            raise _bad_setting(title, f"{key} must be {words.get(types[key], 'a list')}")


def _bad_setting(title: str, error: str) -> SkillcError:
    return SkillcError(f"pyproject.toml, [{title}]: {error}")


def _folder(root: Path, name: str, chosen: str | None) -> Path:
    default = Path(_FOLDERS[name])
    folder = default if chosen is None else Path(chosen)
    if folder.is_absolute() or ".." in folder.parts or not folder.parts:
        raise _bad_setting("tool.skillc", f"{name} must be a folder inside the project")
    if name in ("generated", "handlers") and folder.name != default.name:
        error = f"{name} must end in {default.name!r}, the package name that code imports"
        raise _bad_setting("tool.skillc", error)
    return root / folder


def _skillc_table(path: Path) -> Mapping[str, Any] | None:
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise SkillcError(f"cannot read {path}: {error}") from None
    table = tools.get("skillc") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise _bad_setting("tool.skillc", "must be a table")
    return table
