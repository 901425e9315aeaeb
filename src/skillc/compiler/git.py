"""Runs git in a project's folder."""

import os
import subprocess
from pathlib import Path


def run_git(root: Path, *arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Raises FileNotFoundError if git is not installed."""
    environment = os.environ | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}
    # In a hook, git sets GIT_DIR, which would make a project in a sub-folder look like the top.
    if "GIT_INDEX_FILE" in environment:
        for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
            environment.pop(name, None)
    return subprocess.run(
        ["git", *arguments],
        cwd=root,
        env=environment,
        input=given,
        capture_output=True,
        check=False,
    )


def is_tracked(root: Path, path: Path) -> bool:
    arguments = ("--literal-pathspecs", "ls-files", "--error-unmatch", "--", str(path))
    try:
        return run_git(root, *arguments).returncode == 0
    except FileNotFoundError:
        return False
