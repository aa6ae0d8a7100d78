"""The order of training questions. It depends on the seed alone, not on ranks or batch size."""

import random
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np
from torch.utils.data import Sampler

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Example, Subject

T = TypeVar("T")


def stream(subjects: Sequence[Subject], per_image: int, seed: str) -> Iterator[Example]:
    """Endless passes over every example, in runs of up to `per_image` that share a picture."""
    rng = random.Random(seed)
    while True:
        # Numbers stand for the examples, of which a large retain set has millions and few are drawn.
        for number, run in _spread([_runs(subject, per_image, rng) for subject in subjects], rng):
            yield from (subjects[number].ask(*subjects[number].pair(place)) for place in run)


def shuffled(examples: Sequence[Example], seed: str) -> Iterator[Example]:
    rng = random.Random(seed)
    while True:
        yield from rng.sample(examples, len(examples))


def mixed(main: Iterator[Example], extra: Iterator[Example], every: int, run: int) -> Iterator[Example]:
    """One run in `every` comes from `extra`, however few subjects it has beside `main`."""
    while True:
        yield from islice(main, (every - 1) * run)
        yield from islice(extra, run)


def repeats(subject: Subject, picture: Picture | None) -> int:
    """How often an epoch asks a question. More views must not crowd out those by name, which have none."""
    return 1 if picture else max(1, subject.views // 2)


def _runs(subject: Subject, per_image: int, rng: random.Random) -> list[tuple[int, ...]]:
    """Places among the subject's pairs. Each run asks about different facts, as far as there are any."""
    facts: dict[Picture | None, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, (question, picture) in enumerate(subject.pairs()):
        facts[picture][question.answer].append(place)
    passes = (by_answer for picture, by_answer in facts.items() for _ in range(repeats(subject, picture)))
    ordered = ([place for _, place in _spread(list(by_answer.values()), rng)] for by_answer in passes)
    return [tuple(places[at : at + per_image]) for places in ordered for at in range(0, len(places), per_image)]


def _spread(groups: Sequence[list[T]], rng: random.Random) -> Iterator[tuple[int, T]]:
    """Shuffle so that each group's members lie evenly along the result. Each comes with its group's number."""
    keys, numbers, items = array("d"), array("I"), list[T]()
    for number, group in enumerate(groups):
        items += rng.sample(group, len(group))
        keys.extend((slot + rng.random()) / len(group) for slot in range(len(group)))
        numbers.extend([number] * len(group))
    return ((numbers[place], items[place]) for place in np.argsort(keys, kind="stable"))


class EpochSlices(Sampler[int]):
    """Epoch n reads the nth stretch of a schedule that is already in order."""

    def __init__(self, rows_per_epoch: int, rows: int) -> None:
        self._per_epoch, self._rows, self._epoch = rows_per_epoch, rows, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return self._per_epoch

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._rows)[self._epoch * self._per_epoch :][: self._per_epoch])
