"""A project as it was at a git commit. Its specs are copied to a temporary folder to be loaded."""

import os
import re
import subprocess
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from skillc.compiler.git import run_git
from skillc.compiler.spec.files import Files, Unresolved
from skillc.compiler.spec.load import load_spec
from skillc.compiler.spec.model import Spec
from skillc.core.diagnostics import DiagnosticError
from skillc.core.errors import SkillcError
from skillc.core.project import SPEC_NAMES, Project

DEFAULT_REF = "HEAD"
_SETTINGS = PurePosixPath("pyproject.toml")
_ANY_VERSION = re.compile(rb"""\bversion["']?\s*:\s*(\d{1,9})\s*(?:[,}#]|$)""", re.MULTILINE)
_SYMLINK_MODE = b"120000"
_FETCH_HISTORY = "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"


class NoHistory(SkillcError):
    """There is nothing to compare with: no git, no repository or no commit."""


@dataclass(frozen=True)
class CommittedFile:
    """A file in a commit."""

    path: PurePosixPath
    """The path from the top of the repository."""
    blob: str
    is_link: bool


@dataclass(frozen=True)
class Base:
    ref: str
    commit: str
    root: Path
    """The project's folder in the working tree."""
    prefix: PurePosixPath
    """The project's folder, from the top of the repository."""

    @classmethod
    def find(cls, project: Project, ref: str | None = None) -> "Base":
        ref = DEFAULT_REF if ref is None else ref
        root = project.root
        inside = _run(root, "rev-parse", "--is-inside-work-tree", "--show-prefix")
        if b"not a git repository" in inside.stderr:
            raise NoHistory(
                f"{root} is not in a git repository, so there is no earlier version to compare "
                "with; run `git init` and commit the project"
            )
        prefix = _output(inside).partition(b"\n")[2].removesuffix(b"\n")
        commit = _commit(root, ref)
        if commit is None:
            raise _no_such_commit(root, ref)
        return cls(ref, commit, root, PurePosixPath(os.fsdecode(prefix)))

    def changed_files(self) -> list[Path]:
        """What differs in the project's folder now: committed, staged, untracked or gone."""
        compare = ("diff", "--name-only", "--no-renames", "--no-ext-diff", "--relative", "-z")
        listed = _output(_run(self.root, *compare, self.commit, "--"))
        listed += _output(_run(self.root, "ls-files", "--others", "--exclude-standard", "-z"))
        return sorted({self.root / os.fsdecode(name) for name in listed.split(b"\0") if name})

    def entries(self) -> list[CommittedFile]:
        """Every file of the repository at the commit."""
        listed = _output(_run(self.root, "ls-tree", "-r", "-z", "--full-tree", self.commit))
        found = []
        for line in filter(None, listed.split(b"\0")):
            about, _, name = line.partition(b"\t")
            mode, kind, blob = about.split()
            path = PurePosixPath(os.fsdecode(name))
            if kind == b"blob" and not path.is_absolute() and ".." not in path.parts:
                found.append(CommittedFile(path, blob.decode(), mode == _SYMLINK_MODE))
        return found

    def read(self, entries: Sequence[CommittedFile]) -> list[bytes]:
        """The contents as committed, without filters or export rules."""
        wanted = "".join(f"{entry.blob}\n" for entry in entries).encode()
        batch = _output(_run(self.root, "cat-file", "--batch", given=wanted))
        contents, position = [], 0
        for entry in entries:
            start = batch.index(b"\n", position) + 1
            size = batch[position:start].split()[-1]
            if not size.isdigit():
                raise SkillcError(
                    f"this clone lacks the contents of {entry.path} at {self.ref}; "
                    "fetch them, or clone without --filter"
                )
            contents.append(batch[start : start + int(size)])
            position = start + int(size) + 1
        return contents


class BaseSpecs:
    def __init__(self, current: Project, base: Base, root: Path) -> None:
        self._current, self._base, self._root = current, base, root
        self._waiting = {
            entry.path.relative_to(base.prefix): entry
            for entry in base.entries()
            if base.prefix in entry.path.parents
        }
        self.project = self._layout()
        specs = PurePosixPath(self.project.relative(self.project.specs))
        needed = [p for p in self._waiting if p.is_relative_to(specs) or p in specs.parents]
        has_links = any(self._waiting[path].is_link for path in needed)
        self._copy(list(self._waiting) if has_links else needed)

    def load(self, skill_id: str) -> Spec:
        """Loads the skill's spec as it was at the commit. Raises DiagnosticError."""
        try:
            return load_spec(self.project, skill_id)
        except DiagnosticError:
            if not self._waiting:
                raise
        # A spec may refer to any file in the project, but few do and the project may be large.
        self._copy(list(self._waiting))
        return load_spec(self.project, skill_id)

    def has_same_files(self, spec: Spec) -> bool:
        """Whether all files of a spec from the working tree are the same at the commit."""
        if self._current.relative(self._current.specs) != self.project.relative(self.project.specs):
            return False
        if spec.contract.database and spec.contract.database.migrations:
            return False  # The base may hold other migrations besides.
        copies = ((path, self._root / self._current.relative(path)) for path in spec.files)
        return all(
            copy.is_file() and copy.read_bytes() == path.read_bytes() for path, copy in copies
        )

    def main_file(self, skill_id: str) -> Path:
        paths = (self.project.specs / skill_id / name for name in SPEC_NAMES)
        return next(path for path in paths if os.path.lexists(path))

    def stated_version(self, skill_id: str) -> int:
        """The version of a spec that does not load. If parsing fails, the highest in its text."""
        main = self.main_file(skill_id)
        with suppress(Unresolved, AttributeError, TypeError, ValueError):
            return int(Files(self.project).read(main).value.get("x-skill", {}).get("version", 1))
        is_inside = main.is_file() and main.resolve().is_relative_to(self._root)
        stated = _ANY_VERSION.findall(main.read_bytes()) if is_inside else []
        return max(map(int, stated), default=1)

    def _layout(self) -> Project:
        """Takes only the specs folder from the commit's settings. The others may be invalid."""
        specs = self._current.relative(self._current.specs)
        if _SETTINGS in self._waiting:
            (text,) = self._base.read([self._waiting[_SETTINGS]])
            with suppress(ValueError, LookupError, TypeError, AttributeError, SkillcError):
                table = tomllib.loads(text.decode("utf-8-sig"))["tool"]["skillc"]
                return self._with_specs(table.get("specs", "specs"))
        return self._with_specs(specs)

    def _with_specs(self, folder: str) -> Project:
        project = Project.from_table(self._root, {"specs": folder})
        return replace(project, limits=self._current.limits, strict=self._current.strict)

    def _copy(self, paths: list[PurePosixPath]) -> None:
        entries = [self._waiting.pop(path) for path in paths]
        targets = [self._root / path for path in paths]
        # Folders first and nothing overwritten, so that no write can follow a link.
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        for target, entry, content in zip(targets, entries, self._base.read(entries), strict=True):
            # On some systems, names that differ only in case are the same file.
            with suppress(FileExistsError):
                if entry.is_link:
                    target.symlink_to(os.fsdecode(content))
                else:
                    with target.open("xb") as file:
                        file.write(content)


@contextmanager
def base_specs(current: Project, base: Base) -> Iterator[BaseSpecs]:
    with TemporaryDirectory(prefix="skillc-base-") as folder:
        yield BaseSpecs(current, base, Path(folder).resolve())


def _commit(root: Path, ref: str) -> str | None:
    if not ref or ref[0] in "-^" or "\0" in ref:
        return None
    # Resolve in two steps, since a suffix would join the search text of a ref like `:/fix typo`.
    for suffix in ("", "^{commit}"):
        found = _run(root, "rev-parse", "--verify", "--quiet", "--end-of-options", ref + suffix)
        if found.returncode:
            return None
        ref = found.stdout.decode().strip()
    return ref


def _no_such_commit(root: Path, ref: str) -> SkillcError:
    if ref == DEFAULT_REF:
        return NoHistory(
            "this branch has no commits yet, so there is no earlier version to compare with; "
            "commit the project first"
        )
    unknown = f"the base {ref!r} is not a commit that git knows"
    if _output(_run(root, "rev-parse", "--is-shallow-repository")).strip() == b"true":
        return SkillcError(f"{unknown}, and this is a shallow clone; {_FETCH_HISTORY}")
    if _commit(root, f"origin/{ref}"):
        return SkillcError(f"{unknown}; did you mean {f'origin/{ref}'!r}?")
    return SkillcError(
        f"{unknown}; give --base a branch, tag or commit such as origin/main, "
        "after `git fetch` if it is only on the remote"
    )


def _run(root: Path, *arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return run_git(root, *arguments, given=given)
    except FileNotFoundError:
        raise NoHistory("comparing versions needs the program git; install it") from None


def _output(done: subprocess.CompletedProcess[bytes]) -> bytes:
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise SkillcError(f"git {done.args[1]} failed: {said}")
    return done.stdout
