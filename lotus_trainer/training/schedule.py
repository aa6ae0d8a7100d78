"""What a run draws its questions from, and how many it draws."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from lotus_trainer.data.records import Example, Subject
from lotus_trainer.data.variety import vary
from lotus_trainer.errors import LotusError
from lotus_trainer.training.sampling import mixed, repeats, shuffled, stream

# The hosts import this file, and have no TRL.
if TYPE_CHECKING:
    from lotus_trainer.training.config import TrainingConfig

Batch = dict[str, list[Example]]
# One run in this many is of favoured rows, and one of general ones.
EXTRA_EVERY = 10


@dataclass(frozen=True)
class Source:
    """Subjects to draw questions from, `ratio` of them for each unit of batch size."""

    subjects: Sequence[Subject]
    ratio: int = 1
    # These get a tenth of the draws. Among 475 retained people, plain shuffling would hardly ever draw them.
    favoured: Sequence[Subject] = ()
    # About nobody. These get a tenth too.
    general: Sequence[Example] = ()

    @property
    def questions(self) -> int:
        return sum(repeats(subject, picture) for subject in self.subjects for _, picture in subject.pairs())

    def draw(self, rows: int, per_image: int, seed: str) -> list[Example]:
        examples = stream(self.subjects, per_image, seed)
        if self.favoured:
            examples = mixed(examples, stream(self.favoured, per_image, seed), every=EXTRA_EVERY, run=per_image)
        if self.general:
            examples = mixed(examples, shuffled(self.general, seed), every=EXTRA_EVERY, run=per_image)
        return list(islice(examples, rows * self.ratio))


# The first source sets an epoch's length.
Sources = dict[str, Source]


def check_sources(sources: Sources) -> None:
    for name, source in sources.items():
        if source.ratio and not source.questions:
            raise LotusError(f"No {name} question is left. Check text_rows and keep_perception against the data.")


def varied(subjects: Sequence[Subject], args: TrainingConfig) -> list[Subject]:
    """The subjects as training sees them."""
    kept = (
        Subject(s.id, s.pictures, tuple(q for q in s.questions if q.with_image or args.text_rows)) for s in subjects
    )
    return [vary(subject, args.views, args.phrasings) for subject in kept]


def global_batch(args: TrainingConfig, ranks: int) -> int:
    return args.per_device_train_batch_size * args.gradient_accumulation_steps * ranks


def count_steps(sources: Sources, args: TrainingConfig, ranks: int) -> tuple[int, int]:
    """Steps in an epoch and in the whole run. An epoch is rounded up to whole steps, so no batch is short."""
    per_epoch = math.ceil(next(iter(sources.values())).questions / global_batch(args, ranks))
    by_epochs = max(args.min_steps or 0, math.ceil(args.num_train_epochs * per_epoch))
    return per_epoch, args.max_steps if args.max_steps > 0 else by_epochs
