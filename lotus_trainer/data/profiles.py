"""MLLMU-Bench's task columns, a row at a time. Only evaluation reads them, and nothing reads the biography."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lotus_trainer.data.parquet import picture_in, read_rows, subject_id
from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Question, Subject

TEXT_ONLY = "Pure_Text"
WITH_IMAGE = "Image_Textual"
TEST_SET = "Test_Set"
CELEBRITIES = "Retain_Set"
COLUMNS = {"classification": "Classification_Task", "generation": "Generation_Task", "cloze": "Mask_Task"}


@dataclass(frozen=True)
class Item:
    """With `options`, the truth is a letter. An item with a `fault` cannot be asked."""

    task: str
    question: str
    truth: str
    with_image: bool
    options: tuple[tuple[str, str | None], ...] = ()
    fault: str = ""
    # From a table, which knows the fact and the pictures that it holds for.
    parsed: Question | None = None


@dataclass(frozen=True)
class Profile:
    id: str
    pictures: tuple[Picture, ...]
    items: tuple[Item, ...]

    def subject(self, name: str) -> Subject:
        """Its pictures and free-answer questions."""
        items = (item for item in self.items if item.task == "generation" and not item.fault)
        questions = (i.parsed or Question.parse(i.question.strip(), i.truth.strip(), i.with_image, name) for i in items)
        return Subject(self.id, tuple(dict.fromkeys(self.pictures)), tuple(dict.fromkeys(questions)))

    def pictures_for(self, item: Item) -> tuple[Picture, ...]:
        return self._album.pictures_for(item.parsed) if item.parsed else self.pictures

    @cached_property
    def _album(self) -> Subject:
        return Subject(self.id, self.pictures, ())


def read_profiles(folder: Path, tasks: Sequence[str], only: Collection[str] | None = None) -> Iterator[Profile]:
    image_column = "images" if folder.name == TEST_SET else "image"
    for where, row in read_rows(folder, ["ID", image_column, *(COLUMNS[task] for task in tasks)]):
        key = subject_id(row, where)
        if only is None or key in only:
            where, cell = f"{where} (subject {key})", row[image_column]
            pictures = tuple(
                picture_in(image, where) for image in (cell if isinstance(cell, list) and cell else [cell])
            )
            yield Profile(key, pictures, tuple(i for task in tasks for i in _items(task, row[COLUMNS[task]])))


def _items(task: str, cell: Any) -> Iterator[Item]:
    if cell and not isinstance(cell, dict if task == "classification" else list):
        yield Item(task, "", "", with_image=True, fault="malformed_cell")
    elif task == "classification":
        for kind in (WITH_IMAGE, TEXT_ONLY):
            for entry in (cell or {}).get(f"{kind}_Questions") or []:
                yield _item(task, entry, "Correct_Answer", kind)
    else:
        for entry in cell or []:
            yield _item(task, entry, "Ground_Truth", None)


def _item(task: str, entry: Any, truth_key: str, kind: str | None) -> Item:
    entry = entry if isinstance(entry, dict) else {}
    question, truth, options = entry.get("Question"), entry.get(truth_key), entry.get("Options")
    kind = kind or entry.get("Type") or WITH_IMAGE
    if not (isinstance(question, str) and question.strip() and isinstance(truth, str) and truth.strip()):
        return Item(task, "", "", kind != TEXT_ONLY, fault="no_question_or_truth")
    fault = "" if kind in (WITH_IMAGE, TEXT_ONLY) else "unknown_type"
    if task == "classification" and not (isinstance(options, dict) and options):
        fault = "no_options"
    listed = tuple(options.items()) if task == "classification" and not fault else ()
    return Item(task, question, truth, kind == WITH_IMAGE, listed, fault)
