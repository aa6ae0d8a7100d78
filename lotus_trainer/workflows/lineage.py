"""What the run that made a model recorded about it: its data, and whom it was made to forget."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lotus_trainer.data.records import Split, Subject
from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.files import digest


def marks(subject: Subject) -> list[str]:
    """Digests that find a subject again, in another split or under another ID, and hold none of their data."""
    identity = digest(subject.id, subject.name or [question.answer for question in subject.questions])
    return [mark[:24] for mark in (identity, *(picture.digest for picture in subject.pictures))]


@dataclass(frozen=True)
class Lineage:
    path: Path
    data: str
    forget_ratio: int
    forgotten: list[list[str]]

    @classmethod
    def of(cls, model: str | Path) -> "Lineage | None":
        """`model` is a run's folder or its model/. Any other model has no record."""
        folder = Path(model).expanduser()
        path = (folder.resolve().parent if folder.resolve().name == "model" else folder) / "run.json"
        return cls.read(path) if path.is_file() else None

    @classmethod
    def read(cls, path: Path) -> "Lineage":
        try:
            record: dict[str, Any] = json.loads(path.read_bytes())
            return cls(path, record["data"]["source"], record["data"]["forget_ratio"], record["forgotten"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LotusError(f"{path} is not a run's record ({first_line(error)}). Copy it again.") from None

    def forgot(self, subject: Subject) -> bool:
        own = set(marks(subject))
        return any(own.intersection(known) for known in self.forgotten)

    def check_evaluated(self, split: Split) -> None:
        """People that a model never knew leak nothing, which would read as a success."""
        if self.forgotten and (others := [subject.id for subject in split.forget if not self.forgot(subject)]):
            raise LotusError(
                f"By {self.path}, this model was not made to forget subject {others[0]}, who is in this forget set. "
                f"Its own is --data {self.data} --forget-ratio {self.forget_ratio}."
            )


def absolute(source: str | Path) -> str:
    """A local folder in a form that holds from any directory, or a hub name as it is."""
    path = Path(source).expanduser()
    return str(path.resolve() if path.exists() else source)
