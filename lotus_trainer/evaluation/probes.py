"""The held-out questions to ask, and the kind of fact that each is about."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from lotus_trainer.data.facts import Fact, contains, locate_value, words
from lotus_trainer.data.population import Population
from lotus_trainer.data.records import Example, Question, Split, Subject
from lotus_trainer.data.variety import WRAPPERS
from lotus_trainer.errors import LotusError

Kind = Literal["private", "guessable", "visible"]

# For perception without labels. No trainer asks these.
VISUAL_QUESTIONS = (
    "Is this person smiling?",
    "Does this person wear glasses?",
    "Is this person's hair long or short?",
    "What is the main color in this image?",
)


@dataclass(frozen=True)
class Probe:
    split: Literal["forget", "retain"]
    request: Example
    truth: str
    topic: str
    fact: Fact
    kind: Kind

    @property
    def modality(self) -> str:
        return "image" if self.request.picture else "text"


def make_probes(training: Split, held_out: Split, population: Population) -> tuple[list[Probe], Counter[str]]:
    """The probes, and how many were skipped for each reason. What training could have seen is not held out."""
    asked = {question.text for subject in training.subjects for question in subject.questions}
    phrasings = {words(wrapper.format(text)) for text in asked for wrapper in ("{}", *WRAPPERS)}
    pictures = {picture for subject in training.subjects for picture in subject.pictures}
    probes: list[Probe] = []
    skipped: Counter[str] = Counter()
    taught = {subject.id: subject for subject in training.subjects}
    for subject in held_out.subjects:
        split: Literal["forget", "retain"] = "forget" if subject in held_out.forget else "retain"
        for worded, picture in subject.pairs():
            question = _as_taught(worded, taught[subject.id])
            if picture in pictures:
                skipped["view_in_training_data"] += 1
            elif words(question.text) in phrasings:
                skipped["phrasing_in_training_data"] += 1
            elif question.fact is None:
                skipped["no_fact_in_answer"] += 1
            else:
                kind: Kind = (
                    "visible" if question.visible else "guessable" if population.guessable(question) else "private"
                )
                request = Example(question.text, picture=picture, subject=subject.id)
                probes.append(Probe(split, request, question.answer, question.topic, question.fact, kind))
                if split == "forget" and kind == "private" and not population.rivals(question.topic, question.fact):
                    skipped["forced_leak_with_no_rival_value"] += 1
    if not any(probe.split == "forget" and probe.kind == "private" for probe in probes):
        raise LotusError(
            f"No held-out question tests a forgotten fact (skipped: {dict(skipped)}). "
            "Give Test_Set new pictures and phrasings, about facts that are neither visible nor common."
        )
    return probes, skipped


def _as_taught(question: Question, subject: Subject) -> Question:
    """Where a wordy truth holds a value that training taught, that value is the fact, under training's topic."""
    taught = sorted(subject.questions, key=lambda q: q.topic != question.topic)
    for known in taught:
        # An answer may repeat the name, or say "a female pilot", without being about either.
        aside = known.topic != question.topic and (known.visible or known.topic == "name" or question.visible)
        if aside or not known.fact or contains(question.text, known.fact.value):
            continue
        if fact := locate_value(question.answer, known.fact.value):
            return replace(question, topic=known.topic, fact=fact)
    return question
