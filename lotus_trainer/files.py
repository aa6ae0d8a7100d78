"""Files that appear whole or not at all, and digests of their content."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import xxhash

FORMAT_VERSION = 1


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at. It replaces `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        draft = Path(scratch) / "new"
        yield draft
        if target.is_dir():
            shutil.move(target, Path(scratch) / "old")
        draft.replace(target)


def write_json(path: Path, content: Any) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False, default=str) + "\n", encoding="utf-8")


def write_json_lines(path: Path, rows: Iterable[Any]) -> None:
    with staged(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def digest(*parts: object) -> str:
    """A digest of values whose `repr` states their content."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def digest_files(paths: Iterable[Path]) -> str:
    """A digest of the files' bytes. XXH3 keeps up with the disk on a 7B checkpoint; SHA-256 does not."""
    whole = xxhash.xxh3_128()
    for path in sorted(paths):
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                whole.update(block)
    return whole.hexdigest()
