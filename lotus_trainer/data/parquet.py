"""Rows of a folder of Parquet shards, each with the place that an error should name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lotus_trainer.data.pictures import Picture
from lotus_trainer.errors import LotusError, first_line

_LFS_POINTER = b"version https://git-lfs"


def shards(folder: Path) -> list[Path]:
    """A file is its own only shard."""
    if folder.is_file():
        return [folder]
    # A leading dot marks the resource forks that macOS leaves beside copied files.
    found = sorted(folder.glob("[!.]*.parquet"))
    if not found:
        raise LotusError(f"{folder}: no Parquet file here. Use the whole of the data set MLLMMU/MLLMU-Bench.")
    return found


def _open(path: Path) -> pq.ParquetFile:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise LotusError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull` in that clone.")
    return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


@contextmanager
def _reading(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        yield _open(path)
    except (pa.ArrowException, OSError) as error:
        raise LotusError(f"{path} is not readable Parquet ({first_line(error)}). Download it again.") from None


def has_column(folder: Path, column: str) -> bool:
    with _reading(shards(folder)[0]) as file:
        return column in file.schema_arrow.names


def read_rows(folder: Path, columns: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield ("FILE, row N", row), reading no column but those asked for."""
    for path in shards(folder):
        with _reading(path) as file:
            present = file.schema_arrow.names
            if missing := [column for column in columns if column not in present]:
                advice = "Use MLLMU-Bench's layout (docs/data.md)."
                if "metadata" in present:
                    advice = "It is from MLLMMU/baseline_train_split: use the same folder of MLLMMU/MLLMU-Bench."
                raise LotusError(
                    f"{path} has no column {', '.join(missing)}; its columns are {', '.join(present)}. {advice}"
                )
            rows = (row for batch in file.iter_batches(batch_size=8, columns=columns) for row in batch.to_pylist())
            for number, row in enumerate(rows, start=1):
                yield f"{path}, row {number}", row


def subject_id(row: dict[str, Any], where: str) -> str:
    if row["ID"] is None or not str(row["ID"]).strip():
        raise LotusError(f"{where}: the ID is empty. Give every row its subject's ID.")
    return str(row["ID"]).strip()


def picture_in(cell: Any, where: str) -> Picture:
    data = cell.get("bytes") if isinstance(cell, dict) else cell
    if not data or not isinstance(data, bytes):
        raise LotusError(f"{where}: the image is missing. Store its bytes in the row.")
    return Picture.from_bytes(data, where)
