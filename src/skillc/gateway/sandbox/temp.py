"""The gateway's side of a worker's temporary folder, for skills with `limits.temp_bytes`.

The kernel limits the size of each file. Limiting their sum would need a mount, which a gateway has
no right to make. So the gateway measures the folder during and after each call.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from secrets import token_hex

MAX_ENTRIES = 1000
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class TempFolder:
    path: Path
    limit: int

    def is_overfull(self, pid: int | None) -> bool:
        """Files that are deleted but still open count too."""
        try:
            files = list(islice(_entries(self.path), MAX_ENTRIES + 1))
        except OSError:  # It is nested too deep to be measured.
            return True
        sizes = {
            file.st_ino: file.st_size for file in (*filter(None, files), *self._open_files(pid))
        }
        return len(files) > MAX_ENTRIES or sum(sizes.values()) > self.limit

    def reset(self, pid: int | None) -> bool:
        """Empties the folder. Returns False if the next call could still reach one of its files."""
        try:
            _empty(self.path)
        except OSError:
            return False
        return not self._open_files(pid)

    def _open_files(self, pid: int | None) -> list[os.stat_result]:
        found = []
        with suppress(OSError):  # The process has ended, or the system has no /proc.
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(FileNotFoundError):
                    if link.readlink().is_relative_to(self.path.parent) and link.is_file():
                        found.append(link.stat())
        return found


def _empty(folder: Path) -> None:
    """Moves each folder up before it descends, since `shutil.rmtree` fails on a deep tree."""
    pending = [folder]
    while pending:
        current = pending.pop()
        for entry in list(os.scandir(current)):
            if entry.is_dir(follow_symlinks=False):
                pending.append(Path(entry.path).rename(folder / token_hex(8)))
            else:
                Path(entry.path).unlink()
        if current != folder:
            current.rmdir()


def remove(path: Path) -> None:
    with suppress(OSError):  # A killed process may still be writing. The next poll tries again.
        if path.is_dir() and not path.is_symlink():
            _empty(path)
            path.rmdir()
        else:
            path.unlink()


def _entries(folder: Path) -> Iterator[os.stat_result | None]:
    """Yields the status of each file below the folder, and None for each folder."""
    pending = [str(folder)]
    while pending:
        with suppress(FileNotFoundError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                    yield None
                else:
                    with suppress(FileNotFoundError):
                        yield entry.stat(follow_symlinks=False)
