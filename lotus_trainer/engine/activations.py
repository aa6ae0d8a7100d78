"""Running statistics of the neurons that go into or come out of linear maps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

# Activations (positions, neurons) to the quantities to sum (quantities, positions, neurons).
Measure = Callable[[Tensor], Tensor]


class Tally:
    """Sums over samples, kept apart by position. One that is not `by_position` has a single position."""

    def __init__(self, measure: Measure, by_position: bool) -> None:
        self._measure, self._by_position = measure, by_position
        self.sums = self.counts = torch.zeros(0)
        # Of the next pass, if it is a tree of samples: each token's position, and how many samples share it.
        self.shares: tuple[Tensor, Tensor] | None = None

    def add(self, activations: Tensor) -> None:
        values = self._measure(activations.flatten(0, -2).float())
        alone = torch.arange(values.shape[1]), torch.ones(values.shape[1])
        positions, samples = (part.to(values.device) for part in self.shares or alone)
        counts = samples.to(values.dtype)[:, None]
        if not self._by_position:
            values, counts = counts.T @ values, counts.sum(0, keepdim=True)
        elif self.shares:
            by_position = one_hot(positions).T.to(values.dtype) * counts.T
            values, counts = by_position @ values, by_position.sum(1, keepdim=True)
        self.sums, self.counts = _padded_sum(self.sums, values.double()), _padded_sum(self.counts, counts.double())

    @property
    def means(self) -> Tensor:
        """(quantities, positions, neurons)"""
        return self.sums / self.counts


@contextmanager
def tallied(maps: Sequence[nn.Linear], measure: Measure, outputs: bool, by_position: bool) -> Iterator[list[Tally]]:
    """A tally of each map's outputs or inputs, over the forward passes inside the block."""
    tallies = [Tally(measure, by_position) for _ in maps]
    with ExitStack() as hooks:
        for linear, tally in zip(maps, tallies, strict=True):

            def record(_: nn.Module, given: tuple[Tensor, ...], made: Tensor, tally: Tally = tally) -> None:
                tally.add(made if outputs else given[0])

            hooks.enter_context(linear.register_forward_hook(record))
        yield tallies


def _padded_sum(total: Tensor, more: Tensor) -> Tensor:
    if not total.numel():
        return more
    longer, shorter = (total, more) if total.shape[-2] >= more.shape[-2] else (more, total)
    longer[..., : shorter.shape[-2], :] += shorter
    return longer
