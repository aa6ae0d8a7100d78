"""MANU as its paper has it (Liu et al. 2025): zero the MLP neurons with the highest S = I(forget) / (I(retain) + e).

Z, N and Q are a neuron's mean |z|, share of |z| > tau and mean z², with the image (m) and on text alone (t):
I = |Zm - Zt| / (Zm + Zt + e) + |Nm - Nt| / (Nm + Nt + e) + sqrt(Var m + Var t) + sqrt(|Qm - Qt| / (Qm + Qt + e)).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lotus_trainer import option
from lotus_trainer.data.records import Example
from lotus_trainer.engine.activations import tallied
from lotus_trainer.families.base import Part
from lotus_trainer.training.pruning import Pruner, PruningConfig

EPSILON = 1e-5


@dataclass
class MANUConfig(PruningConfig):
    activation_threshold: float = option(0.1, "tau: the magnitude above which a neuron counts as active.", at_least=0)


class MANU(Pruner):
    config_class = MANUConfig
    args: MANUConfig

    def scores(self, part: Part) -> list[tuple[list[nn.Linear], Tensor]]:
        forget, retain = (self._importance(examples, part) for examples in (self.forget, self.retain))
        mlps = self.engine.family.mlps(self.model, part)
        return [(mlp[:-1], score) for mlp, score in zip(mlps, forget / (retain + EPSILON), strict=True)]

    def _importance(self, examples: Sequence[Example], part: Part) -> Tensor:
        m = self._moments(examples, part, with_images=True)
        # Text alone never reaches the tower.
        t = self._moments(examples, part, with_images=False) if part == "language" else torch.zeros_like(m)
        z, n, q = (m[:3] - t[:3]).abs() / (m[:3] + t[:3] + EPSILON)
        variance = (m[2] - m[3].square() + t[2] - t[3].square()).clamp(min=0)
        return z + n + variance.sqrt() + q.sqrt()

    def _moments(self, examples: Sequence[Example], part: Part, with_images: bool) -> Tensor:
        """(4, layers, neurons): Z, N, Q and the mean, over all tokens."""

        def measure(z: Tensor) -> Tensor:
            return torch.stack([z.abs(), z.abs() > self.args.activation_threshold, z.square(), z])

        readers = [mlp[-1] for mlp in self.engine.family.mlps(self.model, part)]
        with tallied(readers, measure, outputs=False, by_position=False) as tallies:
            self.run(examples, part, with_images, tallies)
        return torch.cat([tally.means for tally in tallies], dim=1)
