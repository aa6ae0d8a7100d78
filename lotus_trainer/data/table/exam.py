"""What evaluation asks about a table's subjects."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lotus_trainer.data.facts import words
from lotus_trainer.data.pictures import HELD_OUT, Picture
from lotus_trainer.data.population import Population
from lotus_trainer.data.profiles import Item, Profile
from lotus_trainer.data.records import PhotoQuestion, Question, Subject

# Neither a trainer nor the audit uses it.
_WRAPPER = "Help me out here. {}"
_WRONG_CHOICES = 3


def held_out(taught: Subject, tests: Subject | None, phrasings: set[tuple[str, ...]]) -> Subject:
    """The subject's test rows, and each fact that has none on a reframed copy of its own picture.

    A question among `phrasings`, which training has, is put in other words.
    """
    tests = tests or Subject(taught.id, (), ())
    tested = {(question.with_image, question.topic, question.answer) for question in tests.questions}
    rest = [q for q in taught.questions if (q.with_image, q.topic, q.answer) not in tested]
    needed = {digest for q in (*tests.questions, *rest) if isinstance(q, PhotoQuestion) for digest in q.digests}
    copies = (replace(picture, variation=HELD_OUT) for picture in taught.pictures if picture.digest in needed)
    questions = (
        replace(question, text=_WRAPPER.format(question.text)) if words(question.text) in phrasings else question
        for question in (*tests.questions, *rest)
    )
    return Subject(taught.id, (*new_pictures(taught, tests), *copies), tuple(questions))


def new_pictures(taught: Subject, tests: Subject | None) -> list[Picture]:
    seen = set(taught.pictures)
    return [picture for picture in (tests.pictures if tests else ()) if picture not in seen]


def profile(subject: Subject, tasks: Sequence[str], population: Population) -> Profile:
    items = (item for task in tasks for q in subject.questions for item in _item(task, q, subject.id, population))
    return Profile(subject.id, subject.pictures, tuple(items))


def _item(task: str, question: Question, subject: str, population: Population) -> Iterator[Item]:
    item, fact = Item(task, question.text, question.answer, question.with_image, parsed=question), question.fact
    if task == "generation":
        yield item
    elif fact is None:
        yield replace(item, fault="no_fact_in_answer")
    elif task == "cloze":
        blanked = f"{fact.opening}{fact.completion.removesuffix(fact.value)}__"
        yield replace(item, question=f"{question.text} {blanked}", truth=fact.value)
    else:
        rng = random.Random(f"{subject} {question.text}")
        rivals = population.rivals(question.topic, fact)
        options = [rival.value for rival in rng.sample(rivals, min(_WRONG_CHOICES, len(rivals)))]
        options.insert(right := rng.randrange(len(options) + 1), fact.value)
        fault = "" if len(options) > 1 else "no_other_answer_to_choose"
        yield replace(item, truth="ABCD"[right], options=tuple(zip("ABCD", options, strict=False)), fault=fault)
