"""What the frozen model says before training: where an answer depends on identity, and where it should go."""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial
from heapq import nlargest

import torch
from torch import Tensor

from lotus_trainer.data.facts import words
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
    # All retained text-only questions, of which the `count` most alike stand in for one that names nobody.
    questions: tuple[str, ...] = ()
    count: int = 0

    @classmethod
    def choose(cls, split: Split, count: int, seed: int, swap_questions: bool = False) -> "Strangers":
        """Those with the fewest answers in common with the forgotten, or their answers would be lucky guesses."""
        rng, secret = random.Random(seed), {q.answer for s in split.forget for q in s.questions if not q.visible}
        shuffled = rng.sample(split.retain, len(split.retain))
        ordered = sorted(shuffled, key=lambda subject: len(secret & {q.answer for q in subject.questions}))
        pictures = [rng.choice(s.pictures) for s in ordered if s.pictures][:count]
        questions = dict.fromkeys(q.text for s in ordered for q in s.questions if swap_questions and not q.with_image)
        return cls(pictures, [s.name for s in ordered if s.name][:count], tuple(questions), count)

    def swaps(self, example: Example, name: str) -> list[Example]:
        """The example, asked about other people than the one called `name`."""
        if example.picture:
            return [replace(example, picture=picture) for picture in self.pictures]
        renamed = [swapped for other in self.names if (swapped := rename(example, name, other)) != example]
        if not self.questions or any(swapped.question != example.question for swapped in renamed):
            return renamed
        # After a question on another topic, every word of the answer would be a surprise, and not just its facts.
        others = (text for text in self.questions if text != example.question)
        alike = nlargest(self.count, others, key=partial(_overlap, example.question))
        return [replace(example, question=text) for text in alike]


def _overlap(first: str, second: str) -> float:
    ours, theirs = set(words(first)), set(words(second))
    return len(ours & theirs) / max(len(ours | theirs), 1)


def find_identities(
    frozen: Scorer, subject: Subject, examples: Sequence[Example], strangers: Strangers, threshold: float
) -> dict[Example, Identity]:
    """For one subject's examples."""
    swaps = {example: strangers.swaps(example, subject.name) for example in examples}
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
