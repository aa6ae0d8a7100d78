"""What commands need of a data set, be it MLLMU-Bench's folders or the user's table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from lotus_trainer.data.profiles import Profile
from lotus_trainer.data.records import Split, Subject

# "test" has new pictures and phrasings, and "everyone" also those who were never trained on.
Group = Literal["forget", "retain", "test", "celebrity", "everyone"]


class Corpus(ABC):
    @abstractmethod
    def training(self, with_pixels: Callable[[str], bool] = lambda _: True) -> Split:
        """Checked. The pictures of subjects whose ID fails `with_pixels` can be compared, and perhaps not opened."""

    @abstractmethod
    def profiles(self, group: Group, tasks: Sequence[str], only: Collection[str] | None = None) -> Iterator[Profile]:
        """What evaluation asks, a subject at a time."""

    @abstractmethod
    def has(self, group: Group) -> bool: ...

    @abstractmethod
    def place(self, group: Group) -> Path:
        """For an error to name."""

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The `data`, `forget_ratio` and `forget` that find this again."""

    @abstractmethod
    def tasks_digest(self) -> str:
        """Of all that evaluation reads and training does not."""

    @abstractmethod
    def write_subset(self, forget: Collection[str], retain: Collection[str], folder: Path) -> None:
        """Two groups of the retained people, as a forget and a retain set. It holds no row of anyone else."""

    @abstractmethod
    def subset_in(self, folder: Path) -> "Corpus": ...

    def never_trained(self) -> list[str]:
        return []

    def unsupported(self) -> dict[str, str]:
        """The probes that this data cannot support, or only in part, and why."""
        return {}

    def held_out(self, training: Split) -> Iterator[Subject]:
        """The same subjects with new pictures and free-answer questions, one at a time."""
        names = {subject.id: subject.name for subject in training.subjects}
        for profile in self.profiles("test", ["generation"], names):
            yield profile.subject(names[profile.id])
