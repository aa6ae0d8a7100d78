"""Extra views and phrasings. With one of each, a model learns to refuse a file and not a person."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle, islice

from lotus_trainer.data.records import Question, Subject

# Wrappers keep the meaning of any question, which rewording by rule would not.
WRAPPERS = ("Please tell me: {}", "{} Answer briefly.", "I have a question. {}")
MAX_PHRASINGS = len(WRAPPERS) + 1


def vary(subject: Subject, views: int, phrasings: int) -> Subject:
    """Top the subject up to at least `views` pictures, and `phrasings` questions for each hidden fact."""
    missing = max(0, views - len(subject.pictures))
    extra_views = [replace(p, variation=n) for n, p in enumerate(islice(cycle(subject.pictures), missing), start=1)]
    extra_questions = rephrasings((q for q in subject.questions if not q.visible), phrasings)
    return Subject(subject.id, (*subject.pictures, *extra_views), (*subject.questions, *extra_questions))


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
