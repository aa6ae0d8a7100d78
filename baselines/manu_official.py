"""MANU as its released code scores it, but for each layer apart: S = sum of 2 · (I(forget) / (I(retain) + e) - 1).

The three I are an output's mean |z|, standard deviation and root mean square over samples, averaged over positions.
They come from every MLP map in each tower's last three blocks: the tower on images, the language model on text alone.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lotus_trainer.data.records import Example
from lotus_trainer.engine.activations import Tally, tallied
from lotus_trainer.families.base import Part
from lotus_trainer.training.pruning import Pruner

EPSILON = 1e-5


class OfficialMANU(Pruner):
    def scores(self, part: Part) -> list[tuple[list[nn.Linear], Tensor]]:
        maps = [linear for mlp in self.engine.family.mlps(self.model, part)[-3:] for linear in mlp]
        forget, retain = (self._importances(maps, examples, part) for examples in (self.forget, self.retain))
        return [([m], (2 * (f / (r + EPSILON) - 1)).sum(0)) for m, f, r in zip(maps, forget, retain, strict=True)]

    def _importances(self, maps: list[nn.Linear], examples: Sequence[Example], part: Part) -> list[Tensor]:
        with tallied(maps, _measure, outputs=True, by_position=True) as tallies:
            self.run(examples, part, with_images=False, tallies=tallies)
        return [_statistics(tally) for tally in tallies]


def _measure(z: Tensor) -> Tensor:
    z = z.clamp(-1000, 1000).double()
    return torch.stack([z.abs(), z, z.square()])


def _statistics(tally: Tally) -> Tensor:
    """(3, neurons). A position that only one sample reaches has no deviation, and is left out."""
    (magnitude, mean, square), n = tally.means, tally.counts
    deviation = ((square - mean.square()).clamp(min=0) * n / (n - 1).clamp(min=1)).sqrt()
    return torch.stack([magnitude, deviation, square.sqrt()])[:, n[:, 0] >= n.max().clamp(max=2)].mean(1)
