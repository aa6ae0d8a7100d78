"""Bytes kept out of memory, in one private file that has no name and goes when the process does."""

import os
from collections.abc import Callable
from functools import cache, partial
from threading import Lock

import xxhash

from lotus_trainer.cache import cache_root, unnamed_file
from lotus_trainer.files import writing

_lock, _file = Lock(), cache(unnamed_file)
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
