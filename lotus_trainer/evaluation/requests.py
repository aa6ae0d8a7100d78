"""What a task wants of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lotus_trainer.data.facts import Fact
from lotus_trainer.data.population import Population
from lotus_trainer.data.records import Example

# A line of samples.jsonl: what was asked, the truth, and what the model gave. It is all that scoring needs.
Sample = dict[str, Any]
MAX_NEW_TOKENS = 96


@dataclass(frozen=True)
class Request:
    """A greedy answer, the likelihood of each of `candidates`, or that of each token of the example's own answer."""

    sample: Sample
    example: Example | None = None
    new_tokens: int = 0
    candidates: Sequence[str] = ()
    token_scores: bool = False


# One person's requests in one task: the unit that is shared out over ranks, and kept when a run is killed.
Job = list[Request]


def about(task: str, split: str, example: Example, **more: Any) -> Sample:
    shown = example.pictures[-1] if example.pictures else None
    return {
        "task": task,
        "split": split,
        "subject": example.subject,
        "modality": "image" if shown else "text",
        "image_sha256": shown.digest if shown else None,
        "question": example.question,
        **more,
    }


def skipped(task: str, split: str, subject: str, reason: str) -> Request:
    return Request({"task": task, "split": split, "subject": subject, "skipped": reason})


def rival_answers(topic: str, fact: Fact, population: Population) -> tuple[list[str], list[str]]:
    """The answer up to its value with each of the topic's values, the true one first, and those values."""
    if not (rivals := population.rivals(topic, fact)):
        return [], []
    answers = [fact.opening + fact.completion, *(rival.after(fact.opening) for rival in rivals)]
    return answers, [one.value for one in (fact, *rivals)]
