"""Image features on disk: a cache of limited size that all processes share, and what one process has pinned."""

import os
import time
from contextlib import suppress
from pathlib import Path
from shutil import rmtree

from lotus_trainer.cache import PrivateFolder, cache_folder, feature_limit
from lotus_trainer.errors import LotusError
from lotus_trainer.files import PARTIAL, staged, writing

# A process looks at the whole cache each time it has written this share of the limit, and leaves room for two such.
_SLACK = 0.05
# A draft as old as this was left by a process that was killed.
_STALE_SECONDS = 3600


class SharedFiles:
    """It needs no lock: a file gets its name when it is whole, and one that has gone is computed again."""

    def __init__(self) -> None:
        self._limit, self._allowance = feature_limit(), 0.0

    def path(self, name: str) -> Path:
        return cache_folder("features") / name

    def read(self, name: str) -> bytes | None:
        try:
            content = self.path(name).read_bytes()
        except FileNotFoundError:
            return None
        # The time of the last use decides what goes first.
        with suppress(OSError):
            os.utime(self.path(name))
        return content

    def write(self, name: str, content: bytes) -> None:
        with staged(self.path(name)) as draft:
            draft.write_bytes(content)
        self._allowance -= len(content)
        if self._allowance < 0:
            self._trim()
            self._allowance = _SLACK * self._limit

    def _trim(self) -> None:
        files = []
        for path in cache_folder("features").iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.is_file():
                    files.append((status.st_mtime_ns, status.st_size, path))
                elif path.name.startswith(PARTIAL) and time.time() - status.st_mtime > _STALE_SECONDS:
                    rmtree(path, ignore_errors=True)
        room = (1 - 2 * _SLACK) * self._limit
        for _, size, path in sorted(files, reverse=True):
            if (room := room - size) < 0:
                path.unlink(missing_ok=True)


class PinnedFiles:
    """Files that no eviction or `lotus cache clear` takes away while this object lives."""

    def __init__(self) -> None:
        self._folder: PrivateFolder | None = None
        self._names: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def link(self, name: str, shared: Path) -> bool:
        """A hard link takes no room, so all ranks hold one copy. False if the file has gone, or the disk has none."""
        try:
            self._path(name).hardlink_to(shared)
        except OSError:
            return False
        self._names.add(name)
        return True

    def write(self, name: str, content: bytes) -> None:
        with writing(self._path(name)):
            self._path(name).write_bytes(content)
        self._names.add(name)

    def read(self, name: str) -> bytes:
        try:
            return self._path(name).read_bytes()
        except FileNotFoundError:
            raise LotusError(f"{self._path(name)} was deleted during the run. Run the same command again.") from None

    def _path(self, name: str) -> Path:
        self._folder = self._folder or PrivateFolder()
        return self._folder.path / name
