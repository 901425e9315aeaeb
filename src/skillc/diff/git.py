"""A project as it was at a git commit. The index and the working tree are only read."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from skillc.errors import SkillcError
from skillc.project import Project

DEFAULT_REF = "HEAD"
_SYMLINK_MODE = b"120000"
_FETCH_HISTORY = "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"


class NoHistory(SkillcError):
    """There is nothing to compare with: no git, no repository or no commit."""


@dataclass(frozen=True)
class Entry:
    """A file in a commit."""

    path: PurePosixPath
    """From the top of the repository."""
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

    def entries(self) -> list[Entry]:
        """Every file of the repository at the commit."""
        listed = _output(_run(self.root, "ls-tree", "-r", "-z", "--full-tree", self.commit))
        found = []
        for line in filter(None, listed.split(b"\0")):
            about, _, name = line.partition(b"\t")
            mode, kind, blob = about.split()
            path = PurePosixPath(os.fsdecode(name))
            if kind == b"blob" and not path.is_absolute() and ".." not in path.parts:
                found.append(Entry(path, blob.decode(), mode == _SYMLINK_MODE))
        return found

    def read(self, entries: Sequence[Entry]) -> list[bytes]:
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


def _commit(root: Path, ref: str) -> str | None:
    if not ref or ref[0] in "-^" or "\0" in ref:
        return None
    # In two steps, as a suffix would become part of the text in a ref such as `:/fix typo`.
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
    environment = os.environ | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}
    # In a hook, git sets GIT_DIR, which would make a project in a sub-folder look like the top.
    if "GIT_INDEX_FILE" in environment:
        for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
            environment.pop(name, None)
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=root,
            env=environment,
            input=given,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise NoHistory("comparing versions needs the program git; install it") from None


def _output(done: subprocess.CompletedProcess[bytes]) -> bytes:
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise SkillcError(f"git {done.args[1]} failed: {said}")
    return done.stdout
