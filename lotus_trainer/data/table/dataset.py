"""Subjects from a `datasets.Dataset` with a table's columns."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lotus_trainer.data.checks import check_pixels, check_split
from lotus_trainer.data.records import Split, Subject
from lotus_trainer.data.table.formats import check_rows, known_columns, numbered
from lotus_trainer.data.table.rows import checked_rows, subjects_of
from lotus_trainer.errors import LotusError


def as_split(forget: Iterable[Any] | None, retain: Iterable[Any] | None) -> Split:
    """Checked. Subjects come from a corpus, which has decoded their pictures already."""
    split = Split(_subjects(forget, "forget"), _subjects(retain, "retain"))
    check_split(split)
    if not all(isinstance(given, list | tuple) for given in (forget, retain)):
        check_pixels(split)
    return split


def _subjects(given: Iterable[Any] | None, side: str) -> tuple[Subject, ...]:
    """`side` is forget or retain. Subjects pass as they are, and paths start from the working directory."""
    from datasets import ClassLabel, Dataset, Image

    source = f"{side}_dataset"
    if not isinstance(given, Dataset):
        subjects = tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)
        if not all(isinstance(subject, Subject) for subject in subjects):
            raise LotusError(f"{source} is a {type(given).__name__}. Give a datasets.Dataset.")
        return subjects
    check_rows(len(given), source)
    columns = {name: given.column_names[place] for name, place in known_columns(given.column_names, source).items()}
    dataset = given.with_format(None)
    if isinstance(dataset.features[columns["image"]], Image):
        dataset = dataset.cast_column(columns["image"], Image(decode=False))
    labels = {
        key: dict(enumerate(kind.names)) for key, kind in dataset.features.items() if isinstance(kind, ClassLabel)
    }
    cells = (row | {key: names.get(row[key]) for key, names in labels.items()} for row in dataset)
    rows = [row for row in checked_rows(numbered(cells, columns, source), Path()) if row.split != "test"]
    if stray := [row for row in rows if row.split not in ("", side)]:
        raise LotusError(
            f"{stray[0].where}: the split is {stray[0].split[:60]!r}. Filter the rows, or drop the column."
        )
    return subjects_of(rows)
