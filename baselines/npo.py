"""Negative preference optimisation (Zhang et al. 2024).

loss = -(2 / beta) · log sigmoid(-beta · r) + lambda · CE(retain)
r is the log ratio of a forgotten answer's probability, model to reference. Eq. 11 misplaces the 2 / beta.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from lotus_trainer import Batch, UnlearnConfig, UnlearnTrainer, cross_entropy, option, reference_scores


@dataclass
class NPOConfig(UnlearnConfig):
    beta: float = option(0.4, "The inverse temperature. Near 0, this is gradient ascent.", above=0)
    retain_weight: float = option(1.0, "lambda: the weight of the retained answers' cross-entropy.", at_least=0)


class NPO(UnlearnTrainer):
    config_class = NPOConfig
    args: NPOConfig

    @classmethod
    def uses_retain(cls, args: NPOConfig) -> bool:
        return args.retain_weight > 0

    def prepare(self, scheduled: Batch) -> None:
        self.reference = reference_scores(self.engine, scheduled["forget"])

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> Tensor:
        forgotten, retained = self.score(model, inputs)
        now = torch.stack([one.logprobs.sum() for one in forgotten])
        then = torch.stack([self.reference[example].logprobs.sum() for example in inputs["forget"]]).to(now)
        npo = -2 / self.args.beta * logsigmoid(-self.args.beta * (now - then)).mean()
        retain = cross_entropy(retained) if retained else npo.new_zeros(())
        return self.logged(npo + self.args.retain_weight * retain, npo=npo, retain=retain)
