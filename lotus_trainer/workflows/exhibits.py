"""What the report draws and evaluation does not keep: a model's hidden states, and the portraits."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.records import Example, Subject
from lotus_trainer.engine.engine import Engine
from lotus_trainer.evaluation.tasks.forgetting import Taught
from lotus_trainer.families.checkpoint import Checkpoint
from lotus_trainer.files import STATES, staged
from lotus_trainer.lotus.anchors import template_states
from lotus_trainer.lotus.templates import REFUSAL_TEMPLATES
from lotus_trainer.workflows.examination import Examinee

# The paper draws 200 forget questions. Every block's state is kept for only some of them.
_PEOPLE, _QUESTIONS, _THROUGH_ALL_BLOCKS = 25, 200, 32


@torch.no_grad()
def save_states(model: str | Path, processor: str | Path | None, corpus: Corpus, folder: Path) -> None:
    """The states from which private facts are predicted, on held-out views. The data alone picks the questions."""
    examinee = Examinee(str(model), Checkpoint.find(model, processor), "auto")
    engine = Engine(examinee.load(), examinee.processor)
    taught = Taught(corpus.training(with_pixels=lambda _: False))
    people = _first_people(corpus, taught, _PEOPLE, _PEOPLE)
    arrays = {"templates": template_states(engine, REFUSAL_TEMPLATES)}
    for side, subjects in people.items():
        if asked := _questions(subjects, taught):
            arrays |= {f"{side}_{name}": states for name, states in _states(engine, asked).items()}
    with staged(folder / STATES) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **{name: states.float().cpu().numpy() for name, states in arrays.items()})


def save_portraits(corpus: Corpus, folder: Path, forgotten: int, retained: int) -> None:
    """The first few people's held-out views, as their files are."""
    people = _first_people(corpus, Taught(corpus.training(with_pixels=lambda _: False)), forgotten, retained)
    with staged(folder) as draft:
        draft.mkdir()
        for side, subjects in people.items():
            for number, subject in enumerate(s for s in subjects if s.pictures):
                # An ID may hold characters that a file's name cannot.
                name = subject.id if subject.id.isalnum() and len(subject.id) < 50 else f"no-{number}"
                (draft / f"{side}-{name}.{subject.pictures[0].suffix}").write_bytes(subject.pictures[0].data)


def _first_people(corpus: Corpus, taught: Taught, forgotten: int, retained: int) -> dict[str, list[Subject]]:
    people, wanted = {"forget": list[Subject](), "retain": list[Subject]()}, {"forget": forgotten, "retain": retained}
    for subject in corpus.held_out(taught.split):
        if len(people[side := taught.side(subject.id)]) < wanted[side]:
            people[side].append(subject)
    return people


def _questions(subjects: Sequence[Subject], taught: Taught) -> list[tuple[Example, str]]:
    """Each with its answer's opening."""
    asked = [
        (subject.ask(question, picture), question.fact.opening)
        for subject in subjects
        for worded, picture in subject.pairs()
        for question in [taught.aligned(worded, subject.id)]
        if question.fact and taught.kind(question) == "private"
    ]
    return random.Random(0).sample(asked, min(_QUESTIONS, len(asked)))


def _states(engine: Engine, asked: Sequence[tuple[Example, str]]) -> dict[str, Tensor]:
    examples = [example for example, _ in asked]
    starts = [len(engine.prompter.tokens(replace(e, answer=opening, finished=False)).answer) for e, opening in asked]
    last, deep = engine.score(examples), engine.score(examples[:_THROUGH_ALL_BLOCKS], "all")
    pairs = [torch.stack([one.image_state, one.states.mean(0)]) for one in last if one.image_state is not None]
    return {
        "facts": torch.stack([one.states[start] for one, start in zip(last, starts, strict=True)]),
        "blocks": torch.stack([one.states[start, :-1] for one, start in zip(deep, starts, strict=False)]),
        **({"pairs": torch.stack(pairs)} if pairs else {}),
    }
