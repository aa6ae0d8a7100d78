"""The model as it was before training. The data is fixed, so its scores are taken once and no copy is kept."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from lotus_trainer.data.records import Example
from lotus_trainer.data.spool import Reader, Spool
from lotus_trainer.engine.scorer import Scored, Scorer
from lotus_trainer.progress import progress

_CHUNK = 128


class _StoredScores(Mapping[Example, Scored]):
    """On disk: an answer's states are about 100 kB at 7B, and a run may draw hundreds of thousands."""

    def __init__(self) -> None:
        self._spool, self._readers = Spool(), dict[Example, Reader]()

    def add(self, example: Example, scored: Scored) -> None:
        parts = {"tokens": torch.tensor(scored.tokens), "logprobs": scored.logprobs, "states": scored.states}
        content = save({name: part.cpu().contiguous() for name, part in parts.items()})
        self._readers[example] = self._spool.add(content)

    def __getitem__(self, example: Example) -> Scored:
        parts = load(self._readers[example]())
        return Scored(tuple(parts["tokens"].tolist()), parts["logprobs"], parts["states"], None)

    def __iter__(self) -> Iterator[Example]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


@torch.no_grad()
def reference_scores(frozen: Scorer, examples: Sequence[Example], layer: int | None = None) -> Mapping[Example, Scored]:
    """Each is read onto the CPU when it is asked for."""
    ordered = sorted(examples, key=lambda e: (e.subject, (e.picture.digest, e.picture.variation) if e.picture else ()))
    scores = _StoredScores()
    for start in progress("Scoring the reference", range(0, len(ordered), _CHUNK)):
        chunk = ordered[start : start + _CHUNK]
        for example, one in zip(chunk, frozen.score(chunk, layer), strict=True):
            scores.add(example, one)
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
