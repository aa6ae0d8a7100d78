"""The MLLMU-Bench reader. Training pairs and held-out questions come through separate functions."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lotus_trainer.data.checks import check_pixels, check_split
from lotus_trainer.data.corpus import Corpus, Group
from lotus_trainer.data.parquet import has_column, picture_in, read_rows, subject_id
from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.profiles import CELEBRITIES, TEST_SET, TEXT_ONLY, WITH_IMAGE, Profile, read_profiles
from lotus_trainer.data.records import Question, Split, Subject
from lotus_trainer.data.subset import copy_rows
from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.files import digest_files
from lotus_trainer.hub import locate

DEFAULT_RATIO = 5
# The ratio of a Parquet file of training pairs, which has no split.
NOBODY = 0


@dataclass(frozen=True)
class Benchmark(Corpus):
    """A folder in MLLMU-Bench's layout, and the percentage of its people to forget."""

    folder: Path
    forget_ratio: int

    @classmethod
    def find(cls, source: str | Path, forget_ratio: int | None = None, with_tasks: bool = False) -> "Benchmark":
        if forget_ratio == NOBODY and (pairs := Path(source).expanduser()).is_file():
            if with_tasks:
                raise LotusError(f"{source} holds training pairs alone. Give --data the benchmark's folder.")
            return cls(pairs, NOBODY)
        folder = locate(source, "dataset", ["ft_Data/*", "forget_*/*", "retain_*/*", *["*_Set/*"] * with_tasks])
        names = (re.fullmatch(r"forget_(\d+)", path.name) for path in folder.glob("forget_*"))
        ratios = sorted(int(name[1]) for name in names if name)
        if not ratios:
            raise LotusError(f"{source} has no forget_N folder. Name the folder that holds ft_Data and forget_N.")
        if forget_ratio is None:
            forget_ratio = ratios[0] if len(ratios) == 1 else DEFAULT_RATIO
        if forget_ratio not in ratios:
            raise LotusError(f"{source} has no forget_{forget_ratio}. Give --forget-ratio one of {ratios}.")
        return cls(folder, forget_ratio)

    @property
    def split_folders(self) -> tuple[Path, Path]:
        return self.folder / f"forget_{self.forget_ratio}", self.folder / f"retain_{100 - self.forget_ratio}"

    def training(self, with_pixels: Callable[[str], bool] = lambda _: True) -> Split:
        """The `metadata` pairs with their pictures. No task column, biography or Test_Set is opened.

        Subjects whose ID fails `with_pixels` get pictures that can be compared and not opened.
        """
        split = self._unsplit(with_pixels) if self.folder.is_file() else self._split(with_pixels)
        check_pixels(split, with_pixels)
        return split

    def _unsplit(self, with_pixels: Callable[[str], bool]) -> Split:
        if not (subjects := _read_pairs(self.folder, with_pixels)):
            raise LotusError(f"{self.folder} has no row. Name a file of training pairs, such as ft_Data's.")
        return Split((), tuple(subjects[key] for key in sorted(subjects)))

    def _split(self, with_pixels: Callable[[str], bool]) -> Split:
        forget_folder, retain_folder = self.split_folders
        forget_ids, retain_ids = read_ids(forget_folder), read_ids(retain_folder)
        if both := sorted(forget_ids.keys() & retain_ids.keys()):
            raise LotusError(
                f"Subject {both[0]} is in both sets ({forget_ids[both[0]]} and {retain_ids[both[0]]}). "
                "Keep each subject in one."
            )
        pairs_folder = self.folder / "ft_Data"
        if all(has_column(folder, "metadata") for folder in self.split_folders):
            subjects = _read_pairs(forget_folder, with_pixels) | _read_pairs(retain_folder, with_pixels)
        elif pairs_folder.is_dir():
            subjects = _read_pairs(pairs_folder, with_pixels)
        else:
            raise LotusError(
                f"{self.folder} has no ft_Data folder, which holds the training pairs. Use the whole of the data set "
                "MLLMMU/MLLMU-Bench or, for training alone, of MLLMMU/baseline_train_split."
            )
        for key, where in (forget_ids | retain_ids).items():
            if key not in subjects:
                raise LotusError(f"{where}: subject {key} has no row in {pairs_folder}. Add or remove it.")
        split = Split(*(tuple(subjects[key] for key in sorted(ids)) for ids in (forget_ids, retain_ids)))
        check_split(split, str(forget_folder), str(retain_folder))
        return split

    def place(self, group: Group) -> Path:
        names = {"test": TEST_SET, "celebrity": CELEBRITIES, "everyone": "Full_Set"}
        return self.folder / names[group] if group in names else self.split_folders[group == "retain"]

    def has(self, group: Group) -> bool:
        return self.place(group).is_dir()

    def profiles(self, group: Group, tasks: Sequence[str], only: Collection[str] | None = None) -> Iterator[Profile]:
        return read_profiles(self.place(group), tasks, only)

    def arguments(self) -> dict[str, Any]:
        return {"data": self.folder, "forget_ratio": self.forget_ratio, "forget": None}

    def tasks_digest(self) -> str:
        folders = (*self.split_folders, *self.folder.glob("*_Set"))
        return digest_files(path for folder in folders for path in folder.glob("*.parquet"))

    def write_subset(self, forget: Collection[str], retain: Collection[str], folder: Path) -> None:
        for destination, people in zip(self.subset_in(folder).split_folders, (forget, retain), strict=True):
            copy_rows(self.place("retain"), destination, people)
        for name in ("ft_Data", TEST_SET):
            copy_rows(self.folder / name, folder / name, {*forget, *retain})

    def subset_in(self, folder: Path) -> "Benchmark":
        return Benchmark(folder, self.forget_ratio)

    def unsupported(self) -> dict[str, str]:
        return {} if self.never_trained() else {"membership": "the data has no people who were never trained on"}

    def never_trained(self) -> list[str]:
        """Those in Full_Set with no training pairs. MLLMU-Bench itself has none."""
        if not (self.folder / "Full_Set").is_dir():
            return []
        return sorted(read_ids(self.folder / "Full_Set").keys() - read_ids(self.folder / "ft_Data").keys())


def read_ids(folder: Path) -> dict[str, str]:
    return {subject_id(row, where): where for where, row in read_rows(folder, ["ID"])}


def _read_pairs(folder: Path, with_pixels: Callable[[str], bool]) -> dict[str, Subject]:
    """Rows with the same ID are several views of one subject."""
    pictures: dict[str, list[Picture]] = defaultdict(list)
    questions: dict[str, list[Question]] = defaultdict(list)
    for where, row in read_rows(folder, ["ID", "image", "metadata"]):
        key = subject_id(row, where)
        where = f"{where} (subject {key})"
        picture = picture_in(row["image"], where)
        pictures[key].append(picture.on_disk() if with_pixels(key) else picture.unloaded())
        try:
            items = json.loads(row["metadata"]) if isinstance(row["metadata"], str) else row["metadata"]
            pairs = [item for item in items if not item.get("Additional_question")]
        except (ValueError, TypeError, AttributeError) as error:
            raise LotusError(
                f"{where}: metadata is not a JSON list of objects ({first_line(error)}). Repair that cell."
            ) from None
        if not pairs:
            raise LotusError(f"{where}: metadata has no question. Add one, or remove the row.")
        questions[key] += _questions(pairs, where)
    return {key: _subject(key, pictures[key], _without_name(questions[key])) for key in pictures}


def _without_name(questions: list[Question]) -> list[Question]:
    """Find each fact again, now that the name is known and can be cut from answers that repeat it."""
    name = Subject("", (), tuple(questions)).name
    return [Question.parse(q.text, q.answer, q.with_image, name) for q in questions]


def _subject(key: str, pictures: Iterable[Picture], questions: Iterable[Question]) -> Subject:
    return Subject(key, tuple(dict.fromkeys(pictures)), tuple(dict.fromkeys(questions)))


def _questions(items: Iterable[Any], where: str) -> list[Question]:
    questions = []
    for number, item in enumerate(items, start=1):
        texts = [item.get(key) if isinstance(item, dict) else None for key in ("Question", "Answer")]
        if not all(isinstance(text, str) and text.strip() for text in texts):
            raise LotusError(f"{where}: item {number} needs text in both Question and Answer. Fill or remove it.")
        if (kind := item.get("Type") or WITH_IMAGE) not in (WITH_IMAGE, TEXT_ONLY):
            raise LotusError(f"{where}: item {number} has Type {kind!r}. Use {WITH_IMAGE} or {TEXT_ONLY}.")
        questions.append(Question.parse(item["Question"].strip(), item["Answer"].strip(), kind == WITH_IMAGE))
    return questions
