"""Representation misdirection (Li et al. 2024): loss = MSE(h(forget), c · u) + alpha · MSE(h(retain), reference's).

h is one block's output at answer positions, and u a fixed direction, drawn uniformly from [0, 1) and made unit.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lotus_trainer import Batch, LotusError, UnlearnConfig, UnlearnTrainer, option, reference_scores


@dataclass
class RMUConfig(UnlearnConfig):
    layer: int = option(7, "The language model's block whose output is steered, counted from 0.", at_least=0)
    steering: float = option(2.0, "c: the length of the vector that forgotten states are sent to.", above=0)
    retain_weight: float = option(1.0, "alpha: the weight of retained states' squared error.", at_least=0)


class RMU(UnlearnTrainer):
    config_class = RMUConfig
    args: RMUConfig

    @classmethod
    def check_inputs(cls, args: RMUConfig, split: Any, model_config: Any) -> None:
        if args.layer >= (layers := model_config.get_text_config().num_hidden_layers):
            raise LotusError(f"layer is {args.layer}, and this model's blocks are 0 to {layers - 1}. Choose one.")
        if args.layer < int(args.frozen_blocks * layers):
            raise LotusError(f"layer is {args.layer}, and frozen_blocks leaves nothing before it to train. Lower that.")

    def prepare(self, scheduled: Batch) -> None:
        self.reference = reference_scores(self.engine, scheduled["retain"], self.args.layer)
        width = self.model.config.get_text_config().hidden_size
        direction = torch.rand(width, generator=torch.Generator().manual_seed(self.args.seed))
        self.target = self.args.steering * direction / direction.norm()

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> Tensor:
        forgotten, retained = self.score(model, inputs, layer=self.args.layer)
        before = [self.reference[example].states for example in inputs["retain"]]
        forget = torch.stack([_error(one.states, self.target) for one in forgotten]).mean()
        retain = torch.stack([_error(one.states, then) for one, then in zip(retained, before, strict=True)]).mean()
        return self.logged(forget + self.args.retain_weight * retain, forget=forget, retain=retain)


def _error(states: Tensor, target: Tensor) -> Tensor:
    return (states.float() - target.to(states.device)).square().mean()
