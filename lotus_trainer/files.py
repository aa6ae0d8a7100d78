"""Files that appear whole or not at all, and digests of their content."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import xxhash
from safetensors import SafetensorError

from lotus_trainer.errors import LotusError, first_line

FORMAT_VERSION = 1
PARTIAL = ".partial-"
# Inside a run's folder: its checkpoints, until it is done.
UNFINISHED = "unfinished"
# Inside an evaluation's folder: its answers so far.
JOURNAL = "unfinished-answers"
# Beside an evaluation: the hidden states that the report draws.
STATES = "states.npz"
# In an exported config.json: the one sign, once model/ is copied away, that there are people not to teach again.
UNLEARNED = "unlearned"
# In figures/, each as PNG and PDF.
FIGURES = ("tradeoff", "losses", "tsne", "geometry", "layers")


def run_record(folder: Path) -> Path:
    """Where run.json would be, for a run's folder or its model/."""
    inside = folder.resolve().name == "model" and not (folder / "run.json").is_file()
    return (folder.resolve().parent if inside else folder) / "run.json"


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at. It replaces `target` only if the block succeeds."""
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=PARTIAL) as scratch:
            draft = Path(scratch) / "new"
            yield draft
            if target.is_dir():
                shutil.move(target, Path(scratch) / "old")
            draft.replace(target)


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Name the file and the disk when a library fails to write."""
    try:
        yield
    except Exception as error:
        # torch.save reports a full disk as a RuntimeError, and tokenizers as a bare Exception.
        if not (isinstance(error, OSError | RuntimeError | SafetensorError) or type(error) is Exception):
            raise
        free = free_bytes(target)
        raise LotusError(
            f"Cannot write {target} ({first_line(error)[:120]}); its disk has {free / 1e6:,.0f} MB free. "
            "What was saved before is whole: make room, and run the same command again."
        ) from None


def free_bytes(path: Path) -> int:
    """On the disk where `path` is, or would be."""
    return shutil.disk_usage(next(place for place in (path.resolve(), *path.resolve().parents) if place.exists())).free


def flush(folder: Path) -> None:
    """Get a folder's files onto the disk, before the copy that they replace is deleted."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def remove(path: Path) -> None:
    """Delete a file or folder so that no part of it is ever left under its name."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(path.with_name(f"{PARTIAL}{uuid4().hex}")))
    else:
        path.unlink(missing_ok=True)


def sweep(folder: Path) -> None:
    """Delete the drafts that a killed process left. Only the holder of the folder's lock may."""
    for draft in folder.glob(f"{PARTIAL}*"):
        shutil.rmtree(draft)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise LotusError(f"{path} is not a JSON object ({first_line(error)}). Copy the file again.") from None


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_bytes(text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, default=str) + "\n")


def write_json_lines(path: Path, rows: Iterable[Any]) -> None:
    with staged(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    except (OSError, ValueError) as error:
        raise LotusError(f"{path} is not as it was written ({first_line(error)}). Copy it again.") from None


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
