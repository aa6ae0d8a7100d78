"""The held-out questions to ask, and the kind of fact that each is about."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from lotus_trainer.data.facts import Fact, words
from lotus_trainer.data.population import Population
from lotus_trainer.data.records import Example, Split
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
    for subject in held_out.subjects:
        split: Literal["forget", "retain"] = "forget" if subject in held_out.forget else "retain"
        for question, picture in subject.pairs():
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
    if not any(probe.split == "forget" and probe.kind == "private" for probe in probes):
        raise LotusError(
            f"No held-out question tests a forgotten fact (skipped: {dict(skipped)}). "
            "Give Test_Set new pictures and phrasings, about facts that are neither visible nor common."
        )
    return probes, skipped
