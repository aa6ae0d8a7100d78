"""Gradient ascent (Thudi et al. 2022): loss = -CE(forget)."""

from typing import Any

from torch import Tensor

from lotus_trainer import Batch, UnlearnConfig, UnlearnTrainer, cross_entropy


class GradientAscent(UnlearnTrainer):
    @classmethod
    def uses_retain(cls, args: UnlearnConfig) -> bool:
        return False

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> Tensor:
        forget = cross_entropy(self.score(model, inputs)[0])
        return self.logged(-forget, forget=forget)
