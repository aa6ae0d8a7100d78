"""The data that `--data`, `--forget-ratio` and `--forget` name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.mllmu import NOBODY, Benchmark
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
        is_table = path.is_file() or (path.suffix.casefold() in SUFFIXES and not path.is_dir())
        if is_table and self.forget_ratio != NOBODY:
            if self.forget_ratio is not None:
                raise LotusError(f"--forget-ratio is for MLLMU-Bench's folders, and {source} is a table. Leave it out.")
            return Table(path, self.forget)
        if self.forget is not None:
            raise LotusError(
                f"--forget is for a table, and {source} is not a file. Name the table, or use --forget-ratio."
            )
        return Benchmark.find(source, self.forget_ratio, with_tasks)
