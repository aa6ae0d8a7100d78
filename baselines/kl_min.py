"""KL minimisation (Maini et al. 2024), Eq. 10: loss = -CE(forget) + beta · KL(reference || model on retain)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from lotus_trainer import Batch, ReferenceDistributions, UnlearnConfig, UnlearnTrainer, cross_entropy, option


@dataclass
class KLMinConfig(UnlearnConfig):
    beta: float = option(1.0, "The weight of the KL divergence.", at_least=0)
    retain_weight: float = option(0.0, "Weight of the retained cross-entropy that MLLMU-Bench adds.", at_least=0)


class KLMin(UnlearnTrainer):
    config_class = KLMinConfig
    args: KLMinConfig

    def prepare(self, scheduled: Batch) -> None:
        head, head_trains = self.model.get_output_embeddings(), self.args.tuning == "full"
        self.reference = ReferenceDistributions(self.engine, scheduled["retain"], head, head_trains)

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> Tensor:
        forgotten, retained = self.score(model, inputs, distributions=True)
        pairs: Any = zip((one.distributions for one in retained), self.reference(inputs["retain"]), strict=True)
        kl = torch.stack([kl_div(now, then, log_target=True, reduction="batchmean") for now, then in pairs]).mean()
        forget, retain = cross_entropy(forgotten), cross_entropy(retained)
        loss = -forget + self.args.beta * kl + self.args.retain_weight * retain
        return self.logged(loss, forget=forget, kl=kl, retain=retain)
