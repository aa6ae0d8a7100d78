"""The cells of a CSV, TSV, JSON Lines or Parquet file, as people save them."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from lotus_trainer.errors import LotusError, first_line

REQUIRED = ("subject", "image", "question", "answer")
COLUMNS = (*REQUIRED, "split", "value")
SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".parquet")
MAX_ROWS, MAX_TEXT_BYTES, MAX_LINE = 2_000_000, 1_000_000_000, 100_000
_HEADER_WITHIN = 30

# The place that an error should name, and the known columns' cells.
Cells = tuple[str, dict[str, Any]]


def read_cells(path: Path) -> Iterator[Cells]:
    if (suffix := path.suffix.casefold()) not in SUFFIXES:
        raise LotusError(f"{path} is not a .csv, .tsv, .jsonl or .parquet file. Save the table as CSV UTF-8.")
    try:
        yield from {".jsonl": _json_lines, ".parquet": _parquet}.get(suffix, _delimited)(path)
    except UnicodeDecodeError:
        raise LotusError(f"{path} is not UTF-8 text. Save it again as CSV UTF-8, or with the encoding UTF-8.") from None
    except pa.ArrowException as error:
        raise LotusError(f"{path} is not readable Parquet ({first_line(error)}). Write it again.") from None
    except OSError as error:
        raise LotusError(f"{path} cannot be read ({error.strerror or first_line(error)}). Check the path.") from None


def known_columns(header: Sequence[str], where: str, required: Sequence[str] = REQUIRED) -> dict[str, int]:
    """Each known column's place in the header. Others are the user's own, and are left alone."""
    names = [_spelled(name) for name in header]
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise LotusError(f"{where}: the column {twice[0]} is there twice. Keep one.")
    if missing := [name for name in required if name not in names]:
        raise LotusError(
            f"{where} has no column {', '.join(missing)}; it has {', '.join(header)[:200]!r}. "
            f"Name the columns {', '.join(REQUIRED)} and split."
        )
    return {name: names.index(name) for name in COLUMNS if name in names}


def check_rows(count: int, where: object) -> None:
    if count > MAX_ROWS:
        raise LotusError(f"{where} has over {MAX_ROWS:,} rows. Keep a sample of the retained subjects.")


def _spelled(name: str) -> str:
    return name.strip().casefold()


def _check_text(size: int, path: Path) -> None:
    if size > MAX_TEXT_BYTES:
        raise LotusError(f"{path} has over {MAX_TEXT_BYTES // 10**6:,} MB of text. Keep a sample of the retained rows.")


def _open(path: Path) -> TextIO:
    _check_text(path.stat().st_size, path)
    return path.open(encoding="utf-8-sig", newline="")


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    """From the start."""
    file.seek(0)
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), start=1):
        if len(line) > MAX_LINE:
            raise LotusError(f"{path}, line {number} is over {MAX_LINE:,} characters. Shorten it.")
        if "\0" in line:
            raise LotusError(f"{path}, line {number} has NUL bytes, so it is not UTF-8 text. Save it as CSV UTF-8.")
        yield line


def _delimited(path: Path) -> Iterator[Cells]:
    with _open(path) as file:
        above, delimiter, header = _header(list(islice(_lines(file, path), _HEADER_WITHIN)), path)
        columns = known_columns(header, f"{path}, row {above + 1}")
        check_rows(sum(1 for _ in islice(_records(file, path, above, delimiter), MAX_ROWS + 1)), path)
        width = max(place for place, name in enumerate(header, start=1) if name.strip())
        for number, cells in _records(file, path, above, delimiter):
            if any(cell.strip() for cell in cells[len(header) :]):
                raise LotusError(
                    f"{path}, row {number} has {len(cells)} cells under {width} columns. "
                    f"Put text that holds {delimiter!r} in double quotes."
                )
            if list(map(_spelled, cells)) != list(map(_spelled, header)):
                cells += [""] * (width - len(cells))
                yield f"{path}, row {number}", {name: cells[place] for name, place in columns.items()}


def _header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The line and separator that give the most known columns, and how many lines are above it."""
    readings = [
        (above, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for above, line in enumerate(lines)
        for delimiter in ",;\t|"
        if line.strip()
    ]
    if not readings:
        raise LotusError(f"{path} is empty. Give it the columns {', '.join(REQUIRED)} and split.")
    return max(readings, key=lambda reading: len(set(map(_spelled, reading[2])).intersection(COLUMNS)))


def _records(file: TextIO, path: Path, above: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Those below the header that are not empty, numbered as a spreadsheet does."""
    lines, number = islice(_lines(file, path), above + 1, None), above + 1
    try:
        for number, cells in enumerate(  # noqa: B020
            csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), start=number + 1
        ):
            if any(map(str.strip, cells)):
                yield number, cells
    except csv.Error as error:
        raise LotusError(
            f"{path}, row {number + 1} cannot be read ({error}). "
            "Close its double quotes, and double any that belongs to the text."
        ) from None


def _json_lines(path: Path) -> Iterator[Cells]:
    with _open(path) as file:
        check_rows(sum(1 for _ in islice(filter(str.strip, _lines(file, path)), MAX_ROWS + 1)), path)
        for number, line in enumerate(_lines(file, path), start=1):
            where = f"{path}, line {number}"
            if not line.strip():
                continue
            try:
                # As text, 1.10 stays what it was.
                row = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
                keys, values = list(row.keys()), list(row.values())
            except (ValueError, AttributeError, RecursionError):
                raise LotusError(f"{where} is not a JSON object. Write one whole object on each line.") from None
            if not row:
                continue
            # A line of text alone may leave the image out, unless it may have one under another name.
            optional = {"image"} if set(map(_spelled, keys)) <= set(COLUMNS) else set()
            columns = known_columns(keys, where, [name for name in REQUIRED if name not in optional])
            yield where, {name: values[place] for name, place in columns.items()}


def _parquet(path: Path) -> Iterator[Cells]:
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        check_rows(file.metadata.num_rows, path)
        header = file.schema_arrow.names
        columns = {name: header[place] for name, place in known_columns(header, str(path)).items()}
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        chunks = (group.column(number) for group in groups for number in range(group.num_columns))
        texts = set(columns.values()) - {columns["image"]}
        _check_text(sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in texts), path)
        batches = file.iter_batches(batch_size=16, columns=list(columns.values()))
        yield from numbered((row for batch in batches for row in batch.to_pylist()), columns, str(path))


def numbered(rows: Iterable[dict[str, Any]], columns: dict[str, str], source: str) -> Iterator[Cells]:
    """`columns` gives each known column's name in the rows."""
    for number, row in enumerate(rows, start=1):
        yield f"{source}, row {number}", {name: row[key] for name, key in columns.items()}
