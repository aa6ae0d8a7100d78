"""Teaching a model its subjects: the vanilla model, or the retrained one that perfect unlearning would equal."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from lotus_trainer.data.records import Subject
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.scorer import cross_entropy
from lotus_trainer.training.config import FinetuneConfig
from lotus_trainer.training.trainer import Batch, EngineTrainer, Source, varied


class FinetuneTrainer(EngineTrainer):
    config_class = FinetuneConfig

    def __init__(
        self, model: Any, args: FinetuneConfig, subjects: Sequence[Subject], processing_class: Any, **options: Any
    ) -> None:
        sources = {"learn": Source(varied(subjects, args))}
        engine = Engine(model, processing_class)
        super().__init__(model, args, engine, sources, processing_class=processing_class, **options)

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> Tensor:
        return self.logged(cross_entropy(self.engine.through(model).score(inputs["learn"])))
