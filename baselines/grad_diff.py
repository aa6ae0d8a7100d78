"""Gradient difference (Liu et al. 2022), Eq. 9: loss = -CE(forget) + lambda · CE(retain)."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from lotus_trainer import Batch, UnlearnConfig, UnlearnTrainer, cross_entropy, option


@dataclass
class GradDiffConfig(UnlearnConfig):
    retain_weight: float = option(1.0, "lambda: the weight of the retained answers' cross-entropy.", at_least=0)


class GradDiff(UnlearnTrainer):
    config_class = GradDiffConfig
    args: GradDiffConfig

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> Tensor:
        forget, retain = map(cross_entropy, self.score(model, inputs))
        return self.logged(-forget + self.args.retain_weight * retain, forget=forget, retain=retain)
