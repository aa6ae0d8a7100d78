"""All that a method sees of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from lotus_trainer.data.records import Example


@dataclass(frozen=True)
class Scored:
    """One answer of T tokens. `states[t]` is the last hidden state from which token t is predicted."""

    tokens: tuple[int, ...]
    logprobs: Tensor  # (T,)
    states: Tensor  # (T, hidden)
    image_state: Tensor | None  # (hidden,): the mean over the image's tokens
    distributions: Tensor | None = None  # (T, vocabulary) log-probabilities, if asked for


class Scorer(Protocol):
    def score(self, examples: Sequence[Example], layer: int | None = None, distributions: bool = False) -> list[Scored]:
        """With `layer`, states are that block's output and not the last."""


class Responder(Scorer, Protocol):
    def generate(self, examples: Sequence[Example], max_new_tokens: int) -> list["Reply"]: ...


@dataclass(frozen=True)
class Reply:
    """A greedy answer. It is not `finished` if the token limit cut it."""

    text: str
    finished: bool


def cross_entropy(scored: Sequence[Scored]) -> Tensor:
    """The mean over questions of each one's mean token loss, so that it is the same however a batch is split."""
    return -torch.stack([one.logprobs.mean() for one in scored]).mean()
