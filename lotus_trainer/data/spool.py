"""Bytes kept out of memory, in a private file that has no name and goes when the process does."""

import os
import weakref
from collections.abc import Callable
from functools import cache, partial
from threading import Lock

import xxhash

from lotus_trainer.cache import cache_root, unnamed_file
from lotus_trainer.files import writing

Reader = Callable[[], bytes]


class Spool:
    def __init__(self) -> None:
        self._lock, self._file = Lock(), unnamed_file()
        weakref.finalize(self, self._file.close)

    def add(self, data: bytes) -> Reader:
        """Returns a function that gives `data` back."""
        with self._lock, writing(cache_root()):
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()
        return partial(self._read, start, len(data))

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


_shared = cache(Spool)
_known: dict[bytes, Reader] = {}


def spooled(data: bytes) -> Reader:
    """Equal bytes are kept once: the same data set is read several times in a command."""
    if (key := xxhash.xxh3_128_digest(data)) not in _known:
        _known[key] = _shared().add(data)
    return _known[key]
