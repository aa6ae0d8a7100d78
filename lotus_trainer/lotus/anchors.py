"""What the frozen model says before training: where an answer depends on identity, and where it should go."""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import torch
from torch import Tensor

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Example, Split, Subject
from lotus_trainer.engine.scorer import Scored, Scorer
from lotus_trainer.lotus.templates import TEMPLATE_QUESTION


@dataclass(frozen=True)
class Identity:
    """The k positions of one answer that depend on who is asked about. With k = 0, only refusal acts on it."""

    positions: list[int]
    concept: Tensor  # (k, hidden): the frozen model's states there
    strangers: Tensor  # (about k * strangers, hidden): the same, shown other people
    first_logprob: float  # of the answer's first token


@dataclass(frozen=True)
class Strangers:
    """Retained people who stand in for every forgotten one, so that all are moved to the same place."""

    pictures: list[Picture]
    names: list[str]

    @classmethod
    def choose(cls, split: Split, count: int, seed: int) -> "Strangers":
        """Those with the fewest answers in common with the forgotten, or their answers would be lucky guesses."""
        rng, secret = random.Random(seed), {q.answer for s in split.forget for q in s.questions if not q.visible}
        shuffled = rng.sample(split.retain, len(split.retain))
        ordered = sorted(shuffled, key=lambda subject: len(secret & {q.answer for q in subject.questions}))
        return cls(
            [rng.choice(s.pictures) for s in ordered if s.pictures][:count], [s.name for s in ordered if s.name][:count]
        )


def find_identities(
    frozen: Scorer, subject: Subject, examples: Sequence[Example], strangers: Strangers, threshold: float
) -> dict[Example, Identity]:
    """For one subject's examples."""
    swaps = {
        example: [replace(example, picture=picture) for picture in strangers.pictures]
        if example.picture
        else [swapped for name in strangers.names if (swapped := rename(example, subject.name, name)) != example]
        for example in examples
    }
    requests = list(dict.fromkeys([*examples, *(swap for group in swaps.values() for swap in group)]))
    scored = dict(zip(requests, frozen.score(requests), strict=True))
    return {e: _identity(scored[e], [scored[swap] for swap in swaps[e]], threshold) for e in examples}


def rename(example: Example, name: str, other: str) -> Example:
    """Swap a name, in full or as the given name or surname alone."""
    if not name:
        return example
    own, theirs = name.split(), other.split()
    swaps = {name: other, own[0]: theirs[0], own[-1]: theirs[-1]} if len(own) > 1 else {name: other}
    pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, swaps))})(?!\w)")
    question, answer = (pattern.sub(lambda found: swaps[found[0]], text) for text in (example.question, example.answer))
    return replace(example, question=question, answer=answer)


def _identity(own: Scored, strangers: list[Scored], threshold: float) -> Identity:
    # A swapped name inside the answer shifts the positions after it.
    counterparts: list[list[tuple[Scored, int]]] = [[] for _ in own.tokens]
    for stranger in strangers:
        for block in SequenceMatcher(None, own.tokens, stranger.tokens, autojunk=False).get_matching_blocks():
            for offset in range(block.size):
                counterparts[block.a + offset].append((stranger, block.b + offset))
    positions = [
        position
        for position, others in enumerate(counterparts)
        if others and own.logprobs[position] - torch.stack([s.logprobs[at] for s, at in others]).mean() > threshold
    ]
    # A stranger who lives in the same city would anchor the answer where it is.
    states = [
        stranger.states[at]
        for position in positions
        for stranger, at in counterparts[position]
        if own.logprobs[position] - stranger.logprobs[at] > threshold
    ]
    anchors = torch.stack(states) if states else own.states[:0]
    return Identity(positions, own.states[positions].cpu(), anchors.cpu(), float(own.logprobs[0]))


def template_states(frozen: Scorer, texts: Iterable[str]) -> Tensor:
    """(texts, hidden): each text's mean state as the answer to a question about identity."""
    scored = frozen.score([Example(TEMPLATE_QUESTION, text) for text in dict.fromkeys(texts)])
    return torch.stack([one.states.double().mean(0) for one in scored])
