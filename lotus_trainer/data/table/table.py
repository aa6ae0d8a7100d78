"""The user's table as a corpus."""

import csv
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from lotus_trainer.data.checks import check_pictures, check_pixels, check_split
from lotus_trainer.data.corpus import Corpus, Group
from lotus_trainer.data.population import Population
from lotus_trainer.data.profiles import Profile
from lotus_trainer.data.records import Split
from lotus_trainer.data.table import exam
from lotus_trainer.data.table.formats import read_cells
from lotus_trainer.data.table.rows import Row, checked_rows, plain_id, subject_of, subjects_of
from lotus_trainer.data.variety import trained_phrasings
from lotus_trainer.errors import LotusError, did_you_mean
from lotus_trainer.files import digest, write_json_lines
from lotus_trainer.grouping import grouped

_TEST = "test"
_SUBSET = "table.jsonl"


class Table(Corpus):
    """`forget` names the subjects to forget, in place of the split column's forget and retain."""

    def __init__(self, path: Path, forget: str | Sequence[str] | None = None) -> None:
        self.path, self._rows = path, list(checked_rows(read_cells(path), path.parent))
        if not self._rows:
            raise LotusError(f"{path} has no rows. Add one for each question.")
        self._check_splits(required=forget is None)
        taught = [row for row in self._rows if row.split != _TEST]
        self._named = None if forget is None else self._find(forget, {row.subject for row in taught})
        forgotten, subjects = set(self._named or _marked_forget(taught)), subjects_of(taught)
        self._split = Split(*(tuple(s for s in subjects if (s.id in forgotten) == side) for side in (True, False)))
        check_split(self._split, str(path), str(path))
        names = {subject.id: subject.name for subject in subjects}
        tests = grouped((row for row in self._rows if row.split == _TEST), lambda row: row.subject)
        for key in tests.keys() - names.keys():
            raise LotusError(
                f"{tests[key][0].where}: subject {key} has test rows only.{did_you_mean(key, names)} "
                "Add their forget or retain rows."
            )
        self._tests = {key: subject_of(rows, names[key]) for key, rows in tests.items()}
        owners: dict[Any, str] = {picture: subject.id for subject in subjects for picture in subject.pictures}
        for row in (row for rows in tests.values() for row in rows if row.picture):
            if (owner := owners.get(row.picture, row.subject)) != row.subject:
                raise LotusError(f"{row.where}: this test row's image is trained on as {owner}'s. Give another photo.")

    def training(self, with_pixels: Callable[[str], bool] = lambda _: True) -> Split:
        return self._decoded if all(with_pixels(subject.id) for subject in self._split.subjects) else self._split

    def profiles(self, group: Group, tasks: Sequence[str], only: Collection[str] | None = None) -> Iterator[Profile]:
        split = self._split
        for subject in {"forget": split.forget, "retain": split.retain, "test": split.subjects}.get(group, ()):
            if only is None or subject.id in only:
                asked = exam.held_out(subject, self._tests.get(subject.id), self._phrasings)
                yield exam.profile(asked if group == "test" else subject, tasks, self._population)

    def has(self, group: Group) -> bool:
        return group in ("forget", "retain", "test")

    def place(self, group: Group) -> Path:
        return self.path

    def arguments(self) -> dict[str, Any]:
        return {"data": self.path, "forget_ratio": None, "forget": self._named}

    def tasks_digest(self) -> str:
        return digest(sorted(self._tests.items()))

    def write_subset(self, forget: Collection[str], retain: Collection[str], folder: Path) -> None:
        folder.mkdir(parents=True)
        rows = [row for row in self._rows if row.subject in forget or row.subject in retain]
        for picture in {row.picture for row in rows if row.picture}:
            (folder / picture.digest).write_bytes(picture.data)
        lines = (
            {name: getattr(row, name) for name in ("subject", "question", "answer", "value")}
            | {"image": row.picture.digest if row.picture else ""}
            | {"split": _TEST if row.split == _TEST else "forget" if row.subject in forget else "retain"}
            for row in rows
        )
        write_json_lines(folder / _SUBSET, lines)

    def subset_in(self, folder: Path) -> "Table":
        return Table(folder / _SUBSET)

    def unsupported(self) -> dict[str, str]:
        forget, gaps = self._split.forget, {}
        if count := sum(not exam.new_pictures(s, self._tests.get(s.id)) for s in forget if s.pictures):
            gaps["new photos"] = (
                f"{count} of {len(forget)} forgotten subjects have no other photo in a row whose split is test, "
                "so a reframed copy stands for one"
            )
        if count := sum(not subject.name for subject in forget):
            gaps["by name"] = f"{count} of {len(forget)} forgotten subjects have no name, in an answer or as their ID"
        asked = [question for subject in forget for question in subject.questions if not question.visible]
        if count := sum(question.fact is None for question in asked):
            gaps["leak"] = f"no fact was found in {count} of {len(asked)} forgotten answers; give it under value"
        if count := sum(not self._population.rivals(q.topic, q.fact) for q in asked if q.fact):
            gaps["forced leak and classification"] = (
                f"no other subject has another answer to {count} of {len(asked)} forgotten questions"
            )
        return gaps | {
            "membership": "a table has no people who were never trained on",
            "general questions": "a table has no celebrities, and its retained subjects are trained on",
        }

    @cached_property
    def _decoded(self) -> Split:
        check_pixels(self._split)
        check_pictures(picture for subject in self._tests.values() for picture in subject.pictures)
        return self._split

    @cached_property
    def _population(self) -> Population:
        return Population(self._split.subjects)

    @cached_property
    def _phrasings(self) -> set[tuple[str, ...]]:
        return trained_phrasings(self._split.subjects)

    def _check_splits(self, required: bool) -> None:
        if required and not any(row.split for row in self._rows):
            raise LotusError(
                f"{self.path} does not say whom to forget. Add a split column of forget and retain, "
                "or name them with --forget a,b."
            )
        for row in self._rows:
            if row.split not in ("forget", "retain", _TEST) and (required or row.split):
                raise LotusError(f"{row.where}: the split is {row.split[:60]!r}. Write forget, retain or test.")

    def _find(self, forget: str | Sequence[str], subjects: set[str]) -> list[str]:
        """A text has commas between the subjects, and double quotes around one that holds a comma."""
        known = {key.casefold(): key for key in subjects}
        if isinstance(forget, str):
            whole = plain_id(forget)
            forget = [whole] if whole.casefold() in known else next(csv.reader([whole], skipinitialspace=True), [])
        if not (keys := list(filter(None, map(plain_id, map(str, forget))))):
            raise LotusError("--forget is empty. Give one subject or more, with commas between them.")
        if missing := [key for key in keys if key.casefold() not in known]:
            raise LotusError(
                f"{self.path} has no subject {missing[0]!r}.{did_you_mean(missing[0], subjects)} Check --forget."
            )
        return sorted({known[key.casefold()] for key in keys})


def _marked_forget(rows: Sequence[Row]) -> list[str]:
    first: dict[str, Row] = {}
    for row in rows:
        if (other := first.setdefault(row.subject, row)).split != row.split:
            raise LotusError(
                f"Subject {row.subject} is in both sets ({other.where} and {row.where}). Keep each subject in one."
            )
    return [key for key, row in first.items() if row.split == "forget"]
