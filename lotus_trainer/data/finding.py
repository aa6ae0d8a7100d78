"""The data that `--data`, `--forget-ratio` and `--forget` name."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lotus_trainer.data.corpus import Corpus, Group
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.profiles import Profile
from lotus_trainer.data.table.formats import SUFFIXES
from lotus_trainer.data.table.table import Table
from lotus_trainer.errors import LotusError


@dataclass(frozen=True)
class DataName:
    data: str | Path | None = None
    forget_ratio: int | None = None
    forget: str | Sequence[str] | None = None

    def flags(self) -> str:
        forget = self.forget if isinstance(self.forget, str) else ",".join(self.forget or ())
        given = {"--data": self.data, "--forget-ratio": self.forget_ratio, "--forget": forget} if self.data else {}
        return " ".join(f"{flag} {value}" for flag, value in given.items() if value)

    def open(self, with_tasks: bool = False) -> Corpus:
        """`with_tasks` also downloads what only evaluation reads."""
        source = self.data or ""
        path = Path(source).expanduser()
        if path.is_file() or (path.suffix.casefold() in SUFFIXES and not path.is_dir()):
            if self.forget_ratio is not None:
                raise LotusError(f"--forget-ratio is for MLLMU-Bench's folders, and {source} is a table. Leave it out.")
            return Table(path, self.forget)
        if self.forget is not None:
            raise LotusError(
                f"--forget is for a table, and {source} is not a file. Name the table, or use --forget-ratio."
            )
        return MLLMU.find(source, self.forget_ratio, with_tasks)


# FOLD
from lotus_trainer.data.profiles import CELEBRITIES, TEST_SET, read_profiles
from lotus_trainer.data.subset import copy_rows
from lotus_trainer.files import digest_files


class MLLMU(Benchmark, Corpus):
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
        return type(self)(folder, self.forget_ratio)

    def unsupported(self) -> dict[str, str]:
        return {} if self.never_trained() else {"membership": "the data has no people who were never trained on"}
