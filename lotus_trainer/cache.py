"""The user's private cache: image features, a judge's scores, and the demo benchmark with its vanilla model."""

import math
import os
import shutil
import weakref
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, Literal, get_args
from uuid import uuid4

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from lotus_trainer.errors import LotusError
from lotus_trainer.files import writing

Section = Literal["features", "judge", "demo"]
_DEFAULT_GIGABYTES = 20
_PINNED = "pinned"


def cache_root() -> Path:
    return Path(os.environ.get("LOTUS_CACHE") or user_cache_path("lotus-trainer"))


def cache_folder(section: Section) -> Path:
    folder = cache_root() / section
    with writing(cache_root()):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def feature_limit() -> float:
    """The most bytes that the shared image features may take."""
    given = os.environ.get("LOTUS_CACHE_GB") or _DEFAULT_GIGABYTES
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given) * 1e9
    raise LotusError(f"LOTUS_CACHE_GB is {given!r}. Set it to a number of gigabytes above 0, or unset it.")


def unnamed_file() -> BinaryIO:
    """Room on the cache's disk, which the system takes back however the process ends. /tmp may be memory."""
    with writing(cache_root()):
        cache_root().mkdir(parents=True, exist_ok=True)
        return TemporaryFile(dir=cache_root())


class PrivateFolder:
    """It goes when this object or the process does. After a kill, its free lock tells `sweep_pinned` to delete it."""

    def __init__(self) -> None:
        sweep_pinned()
        self.path = cache_root() / _PINNED / uuid4().hex
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = _lock_of(self.path)
        lock.acquire()
        self.path.mkdir()
        weakref.finalize(self, _discard, self.path, lock)


def sweep_pinned() -> None:
    """Delete the features that killed runs had pinned."""
    for folder in filter(Path.is_dir, (cache_root() / _PINNED).glob("*")):
        with suppress(Timeout):
            lock = _lock_of(folder)
            lock.acquire(blocking=False)
            _discard(folder, lock)


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder.with_suffix(".lock"), thread_local=False)


def _discard(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)


def cache_show() -> dict[Path, int]:
    """The bytes held in each of the cache's folders."""
    folders = (cache_root() / section for section in get_args(Section))
    return {folder: sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) for folder in folders}


def cache_clear() -> dict[Path, int]:
    """Delete the cache's folders, but not what running trainings have pinned. Returns the bytes that each held."""
    held = cache_show()
    sweep_pinned()
    for folder in filter(Path.exists, held):
        shutil.rmtree(folder)
    return held
