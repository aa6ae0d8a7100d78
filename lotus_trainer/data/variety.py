"""Extra views and phrasings. With one of each, a model learns to refuse a file and not a person."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, cycle, islice

from lotus_trainer.data.facts import words
from lotus_trainer.data.records import Question, Subject
from lotus_trainer.data.topics import asks_own_name

# Wrappers keep the meaning of any question, which rewording by rule would not.
WRAPPERS = ("Please tell me: {}", "{} Answer briefly.", "I have a question. {}")
MAX_PHRASINGS = len(WRAPPERS) + 1
# A name is never asked for by name, so it has half the wordings of other facts, and was the first to slip through.
_WHO = ("Give me the full name of this person.", "Put a name to this face.", "Tell us who this is.")
# With few wordings, a model learns to refuse every other one. It answers the plainest, and the rest share that answer:
# asked about a "top", it may give the colour of the hair.
PERCEPTION_QUESTIONS = {
    "Say what color this person's hair is.": (
        "What kind of hair has this person got?",
        "Name the color of this person's hair.",
        "This person's hair is of which color?",
    ),
    "Tell me the color of this person's clothes.": (
        "Say what this person is wearing.",
        "Which color is the top that this person has on?",
        "What clothes does this person have?",
    ),
}
_SOMEONE = re.compile(r"\bth(is|e) (person|individual)( (shown )?in (this|the) (image|picture|photo))?", re.IGNORECASE)


def vary(subject: Subject, views: int, phrasings: int) -> Subject:
    """Top each question up to at least `views` pictures, and each hidden fact to `phrasings` questions."""
    extra_views = dict.fromkeys(
        replace(picture, variation=number)
        for shown in dict.fromkeys([subject.pictures, *map(subject.pictures_for, subject.questions)])
        for number, picture in enumerate(islice(cycle(shown), max(0, views - len(shown))), start=1)
    )
    extra_questions = rephrasings((q for q in subject.questions if not q.visible), phrasings)
    return Subject(subject.id, (*subject.pictures, *extra_views), (*subject.questions, *extra_questions))


def by_name(question: str, name: str) -> str:
    """The question with the name in place of "this person", or "" if it has no such words."""
    named, swaps = _SOMEONE.subn(lambda _: name, question)
    return named if swaps and name else ""


def with_name_questions(subject: Subject) -> Subject:
    """Each hidden fact that only a picture asks for is asked for by name too."""
    name, asked = subject.name, {q.answer for q in subject.questions if not q.with_image}
    derived = [
        replace(question, text=text, with_image=False)
        for question in subject.questions
        if not question.visible and question.topic != "name" and question.answer not in asked
        if (text := by_name(question.text, name))
    ]
    return replace(subject, questions=(*subject.questions, *derived))


def with_who_questions(subject: Subject) -> Subject:
    """A person's name is asked for in more ways."""
    naming = (q for q in subject.questions if q.topic == "name" and q.with_image and asks_own_name(q.text))
    more = [replace(question, text=text) for question in islice(naming, 1) for text in _WHO]
    return replace(subject, questions=(*subject.questions, *more))


def trained_phrasings(subjects: Iterable[Subject]) -> set[tuple[str, ...]]:
    """The words of every question that training could ask."""
    asked = {question.text for subject in subjects for question in with_name_questions(subject).questions}
    asked |= {*_WHO, *PERCEPTION_QUESTIONS, *chain(*PERCEPTION_QUESTIONS.values())}
    return {words(wrapper.format(text)) for text in asked for wrapper in ("{}", *WRAPPERS)}


def rephrasings(questions: Iterable[Question], phrasings: int) -> list[Question]:
    """The further questions that it takes for each answer to have `phrasings`."""
    same_answer: dict[tuple[bool, str], list[Question]] = defaultdict(list)
    for question in questions:
        same_answer[question.with_image, question.answer].append(question)
    return [
        replace(group[0], text=wrapper.format(group[0].text))
        for group in same_answer.values()
        for wrapper in WRAPPERS[: max(0, phrasings - len(group))]
    ]
