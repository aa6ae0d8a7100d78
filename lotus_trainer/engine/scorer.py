"""All that a method sees of a model."""

from collections.abc import Iterable, Sequence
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


class CheckedResponder(Responder, Protocol):
    def check(self, examples: Iterable[Example]) -> None:
        """Raise on an example that the model cannot be given whole."""


@dataclass(frozen=True)
class Reply:
    """A greedy answer. It is not `finished` if the token limit cut it."""

    text: str
    finished: bool


def read_answer(
    ids: Tensor, answer: Tensor, logits: Tensor, hidden: Tensor, image_token: int | None, distributions: bool
) -> Scored:
    """From one row of an ordinary forward pass. `answer` holds the positions of the answer's tokens in `ids`."""
    table = logits[answer - 1].float().log_softmax(-1)
    logprobs = table.gather(1, ids[answer, None])[:, 0]
    image_state = None if image_token is None else hidden[ids == image_token].mean(0)
    tokens = tuple(ids[answer].tolist())
    return Scored(tokens, logprobs, hidden[answer - 1], image_state, table if distributions else None)


def cross_entropy(scored: Sequence[Scored]) -> Tensor:
    """The mean over questions of each one's mean token loss, so that it is the same however a batch is split."""
    return -torch.stack([one.logprobs.mean() for one in scored]).mean()
