"""A project's folders and settings, from `[tool.skillc]` in its pyproject.toml."""

import keyword
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

from msgspec import Meta, ValidationError, convert

from skillc.core.diagnostics import suggestion
from skillc.core.errors import SkillcError

SPEC_NAMES = ("openapi.yaml", "openapi.yml", "openapi.json")

_ID = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_FOLDERS = ("specs", "templates", "generated", "handlers", "migrations")

T = TypeVar("T")

# The types of settings. Each description completes the error message "<key> must be ...".
TextSetting = Annotated[str, Meta(description="a string")]
_Table = Annotated[dict[str, Any], Meta(description="a table")]
_Count = Annotated[int, Meta(ge=1, description="a whole number of at least 1")]
_RuleLevel = Annotated[
    Literal["error", "warning", "off"], Meta(description="error, warning or off")
]


@dataclass(frozen=True)
class _ProjectSettings:
    strict: Annotated[bool, Meta(description="true or false")] = True
    specs: TextSetting = "specs"
    templates: TextSetting = "templates"
    generated: TextSetting = "generated"
    handlers: TextSetting = "src/skills"
    migrations: TextSetting = "migrations"
    shared: Annotated[list[str], Meta(description="a list of folders")] = field(
        default_factory=list
    )
    gateway: Annotated[bool, Meta(description="true or false")] = True
    rules: _Table = field(default_factory=dict)
    limits: _Table = field(default_factory=dict)
    scan: _Table = field(default_factory=dict)


@dataclass(frozen=True)
class SpecLimits:
    spec_bytes: _Count = 20 * 1024 * 1024
    """The size of all files of one spec together."""
    spec_nodes: _Count = 2_000_000
    """The number of values in one file, after its aliases are expanded."""
    spec_depth: _Count = 100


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
    """The table as it was written. Only scanning checks it."""
    shared: Mapping[str, Path] = field(default_factory=dict)
    """The packages that handlers may import, by name."""
    gateway: bool = True
    """Whether the skills are released to a gateway, so that `check` holds them to its rules."""

    @classmethod
    def find(cls, start: Path | None = None) -> "Project":
        """Finds the project in `start` (default: the current folder) or the nearest parent."""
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
        settings = read_settings("tool.skillc", table, _ProjectSettings)
        for rule, level in settings.rules.items():
            _check_setting("tool.skillc.rules", rule, level, _RuleLevel)
        return cls(
            root=root,
            strict=settings.strict,
            rules=settings.rules,
            limits=read_settings("tool.skillc.limits", settings.limits, SpecLimits),
            scan=settings.scan,
            shared=_shared_packages(root, settings),
            gateway=settings.gateway,
            **{name: root / _folder(name, settings) for name in _FOLDERS},
        )

    @property
    def state(self) -> Path:
        """The folder for the cache and the embedded databases."""
        return self.root / ".skillc"

    @property
    def packages(self) -> tuple[Path, ...]:
        """The folders of the project's top-level Python packages."""
        return (self.handlers, self.generated, *self.shared.values())

    def skill_ids(self) -> list[str]:
        found = (path for name in SPEC_NAMES for path in self.specs.glob(f"*/{name}"))
        return sorted({path.parent.name for path in found if path.parent.name[0] != "."})

    def select(self, ids: Iterable[str] | None) -> list[str]:
        """Returns the named skills, or every skill when none is named."""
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
        """Returns the path as diagnostics show it."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()


def id_error(name: str, reserved: str = "") -> str | None:
    """Says why `name` is not a valid id for a skill, upstream, query or setting, or gives None."""
    if not _ID.fullmatch(name):
        return "it must be lower-case words joined by single underscores, such as create_invoice"
    if keyword.iskeyword(name):
        return "it is a Python keyword"
    return "it is reserved" if name == reserved else None


def read_settings(title: str, table: Mapping[str, Any], kind: type[T]) -> T:
    """Builds the dataclass `kind` from a table of pyproject.toml, checked by its annotations."""
    annotations = get_type_hints(kind, include_extras=True)
    for key, value in table.items():
        if key not in annotations:
            raise _bad_setting(title, f"unknown key {key!r}; {suggestion(key, annotations)}")
        _check_setting(title, key, value, annotations[key])
    return kind(**table)


def _check_setting(title: str, key: str, value: object, annotation: Any) -> None:
    try:
        convert(value, annotation)
    except ValidationError:
        raise _bad_setting(title, f"{key} must be {get_args(annotation)[1].description}") from None


def _bad_setting(title: str, error: str) -> SkillcError:
    return SkillcError(f"pyproject.toml, [{title}]: {error}")


def _folder(name: str, settings: _ProjectSettings) -> Path:
    folder, default = Path(getattr(settings, name)), Path(getattr(_ProjectSettings, name))
    if folder.is_absolute() or ".." in folder.parts or not folder.parts:
        raise _bad_setting("tool.skillc", f"{name} must be a folder inside the project")
    if name in ("generated", "handlers") and folder.name != default.name:
        error = f"{name} must end in {default.name!r}, the package name that code imports"
        raise _bad_setting("tool.skillc", error)
    return folder


def _shared_packages(root: Path, settings: _ProjectSettings) -> dict[str, Path]:
    packages: dict[str, Path] = {}
    own = (Path(settings.generated), Path(settings.handlers))
    for folder in map(Path, settings.shared):
        name, error = folder.name, None
        if folder.is_absolute() or ".." in folder.parts or not (root / folder).is_dir():
            error = "is not a folder inside the project"
        elif not name.isidentifier() or keyword.iskeyword(name):
            error = "must end in the name that code imports"
        elif any(folder.is_relative_to(other) or other.is_relative_to(folder) for other in own):
            error = "must be apart from the handlers and the generated code"
        elif name in (*packages, "skillc", "skills", "generated", *sys.stdlib_module_names):
            error = f"would hide another package named {name}"
        if error:
            raise _bad_setting("tool.skillc", f"shared: {folder.as_posix()!r} {error}")
        packages[name] = root / folder
    return packages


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
