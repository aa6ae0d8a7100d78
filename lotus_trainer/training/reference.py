"""The model as it was before training. The data is fixed, so its scores are taken once and no copy is kept."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from lotus_trainer.data.records import Example
from lotus_trainer.engine.scorer import Scored, Scorer
from lotus_trainer.progress import progress

_CHUNK = 128


@torch.no_grad()
def reference_scores(frozen: Scorer, examples: Sequence[Example], layer: int | None = None) -> dict[Example, Scored]:
    """On the CPU."""
    ordered = sorted(examples, key=lambda e: (e.subject, e.picture.digest if e.picture else ""))
    scores = {}
    for start in progress("Scoring the reference", range(0, len(ordered), _CHUNK)):
        chunk = ordered[start : start + _CHUNK]
        for example, one in zip(chunk, frozen.score(chunk, layer), strict=True):
            scores[example] = Scored(one.tokens, one.logprobs.cpu(), one.states.cpu(), None)
    return scores


class ReferenceDistributions:
    """Whole next-token distributions, made again from stored states, which are a tenth of their size or less."""

    def __init__(self, frozen: Scorer, examples: Sequence[Example], head: nn.Linear, head_trains: bool) -> None:
        self._scores = reference_scores(frozen, examples)
        self._head = deepcopy(head).requires_grad_(False) if head_trains else head
        self._device = head.weight.device

    @torch.no_grad()
    def __call__(self, examples: Sequence[Example]) -> Sequence[Tensor]:
        """(T, vocabulary) log-probabilities for each example."""
        states = [self._scores[example].states for example in examples]
        logits = self._head(torch.cat(states).to(self._device))
        return logits.float().log_softmax(-1).split([len(one) for one in states])
