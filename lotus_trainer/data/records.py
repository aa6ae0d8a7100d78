"""The plain records that readers make and everything else consumes."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from lotus_trainer.data.facts import Fact, find_fact
from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.topics import VISIBLE_TOPICS, asks_anothers_name, asks_own_name, topic_of
from lotus_trainer.grouping import grouped


@dataclass(frozen=True)
class Example:
    """One exchange with a model. An answer that is not `finished` has no end-of-turn token."""

    question: str
    answer: str = ""
    picture: Picture | None = None
    system: str = ""
    finished: bool = True
    subject: str = ""
    # A whole prompt of texts and pictures. It takes the place of the chat template, `question` and `picture`.
    verbatim: tuple[str | Picture, ...] = ()

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.verbatim or [self.picture] if isinstance(part, Picture)]


@dataclass(frozen=True)
class Question:
    """A question about a subject, asked `with_image` or else by name."""

    text: str
    answer: str
    with_image: bool
    topic: str
    fact: Fact | None

    @classmethod
    def parse(cls, text: str, answer: str, with_image: bool = True, name: str = "") -> "Question":
        topic = topic_of(text)
        return cls(text, answer, with_image, topic, find_fact(text, answer, "" if topic == "name" else name))

    @property
    def visible(self) -> bool:
        """Whether anyone could answer it from the picture alone."""
        return self.with_image and self.topic in VISIBLE_TOPICS


@dataclass(frozen=True)
class PhotoQuestion(Question):
    """A question whose answer is known to hold for some of its subject's pictures only: those with these digests."""

    digests: tuple[str, ...]


@dataclass(frozen=True)
class Subject:
    id: str
    pictures: tuple[Picture, ...]
    questions: tuple[Question, ...]

    @cached_property
    def name(self) -> str:
        """The answer to this subject's name question, or else an ID that reads as a name, or else ""."""
        naming = (q for q in self.questions if q.topic == "name" and not asks_anothers_name(q.text))
        surest_first = sorted(naming, key=lambda question: not asks_own_name(question.text))
        return next((question.fact.value for question in surest_first if question.fact), name_in(self.id))

    @cached_property
    def views(self) -> int:
        """The most pictures that one question is asked about."""
        return max((len(self.pictures_for(q)) for q in self.questions if q.with_image), default=len(self.pictures))

    @cached_property
    def _by_digest(self) -> dict[str, list[Picture]]:
        return grouped(self.pictures, lambda picture: picture.digest)

    def pictures_for(self, question: Question) -> tuple[Picture, ...]:
        if isinstance(question, PhotoQuestion):
            return tuple(picture for digest in question.digests for picture in self._by_digest.get(digest, ()))
        return self.pictures

    def ask(self, question: Question, picture: Picture | None) -> Example:
        return Example(question.text, question.answer, picture, subject=self.id)

    def pair(self, place: int) -> tuple[Question, Picture | None]:
        """The one at this place in `pairs`."""
        question = self.questions[number := bisect_right(self._starts, place) - 1]
        return question, self.pictures_for(question)[place - self._starts[number]] if question.with_image else None

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(self.pictures_for(q)) if q.with_image else 1 for q in self.questions)]

    def pairs(self) -> Iterator[tuple[Question, Picture | None]]:
        """Every image question on each of its pictures, and every text-only question once."""
        for question in self.questions:
            for picture in self.pictures_for(question) if question.with_image else (None,):
                yield question, picture


@dataclass(frozen=True)
class Split:
    forget: tuple[Subject, ...]
    retain: tuple[Subject, ...]

    @property
    def subjects(self) -> tuple[Subject, ...]:
        return self.forget + self.retain


def name_in(key: str) -> str:
    """Such as "Ada Lovelace", and not "007", "cat" or "B"."""
    of_letters = all(unicodedata.category(c)[0] in "LM" or c in " .,'\u2019-\u30fb" for c in key)
    return key if len(key) > 1 and key[0].isalpha() and of_letters and not key.islower() else ""


def examples_of(subjects: Iterable[Subject]) -> list[Example]:
    return [subject.ask(*pair) for subject in subjects for pair in subject.pairs()]
