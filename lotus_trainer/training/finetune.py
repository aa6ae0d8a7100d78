"""Teaching a model its subjects: the vanilla model, or the retrained one that perfect unlearning would equal."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Example, Subject
from lotus_trainer.engine.scorer import cross_entropy
from lotus_trainer.training.config import FinetuneConfig, TrainingConfig
from lotus_trainer.training.general import with_general
from lotus_trainer.training.schedule import Batch, Source, Sources, varied
from lotus_trainer.training.trainer import EngineTrainer


class FinetuneTrainer(EngineTrainer):
    """It learns both sets alike."""

    config_class = FinetuneConfig

    def __init__(
        self,
        model: Any,
        args: FinetuneConfig,
        forget_dataset: Sequence[Subject],
        retain_dataset: Sequence[Subject],
        processing_class: Any,
        **options: Any,
    ) -> None:
        super().__init__(model, args, self.sources(args, forget_dataset, retain_dataset), processing_class, **options)

    @classmethod
    def sources(cls, args: FinetuneConfig, forget: Sequence[Subject], retain: Sequence[Subject]) -> Sources:
        return {"learn": Source(varied([*forget, *retain], args))}

    @classmethod
    def prompted(cls, examples: Sequence[Example], args: TrainingConfig) -> list[Example]:
        return [replace(example, system=args.system_prompt or "") for example in examples]

    def completed(self, sources: Sources) -> Sources:
        return {"learn": with_general(sources["learn"], self.args, self.engine, Secrets((), ()))}

    def compute_loss(self, model: Any, inputs: Batch, *_: Any, **__: Any) -> Tensor:
        return self.logged(cross_entropy(self.engine.through(model).score(inputs["learn"])))
