"""Bytes kept out of memory, in one private file that has no name and goes when the process does."""

import os
from collections.abc import Callable
from functools import cache, partial
from tempfile import TemporaryFile
from threading import Lock
from typing import IO

import xxhash

from lotus_trainer.cache import cache_root
from lotus_trainer.files import writing

_lock = Lock()
# The same data set is read several times in a command.
_starts: dict[bytes, int] = {}


def spooled(data: bytes) -> Callable[[], bytes]:
    """A function that gives `data` back."""
    with _lock, writing(cache_root()):
        if (key := xxhash.xxh3_128_digest(data)) not in _starts:
            start = _file().seek(0, os.SEEK_END)
            _file().write(data)
            _file().flush()
            _starts[key] = start
    return partial(_read, _starts[key], len(data))


def _read(start: int, size: int) -> bytes:
    with _lock:
        _file().seek(start)
        return _file().read(size)


@cache
def _file() -> IO[bytes]:
    """Beside the cache, since the folder for temporary files is often in memory."""
    cache_root().mkdir(mode=0o700, parents=True, exist_ok=True)
    return TemporaryFile(dir=cache_root())
