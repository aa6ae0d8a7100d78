"""The control that perfect unlearning would equal: loss = CE(retain), from the model that vanilla was made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from lotus_trainer import UnlearnConfig, option
from lotus_trainer.data.records import Subject
from lotus_trainer.training.config import FinetuneConfig
from lotus_trainer.training.finetune import FinetuneTrainer
from lotus_trainer.training.schedule import Sources


@dataclass
class RetrainConfig(FinetuneConfig, UnlearnConfig):
    base_model: str | None = option(None, "The model that never knew the subjects. Default: as --model's run says.")


class Retrain(FinetuneTrainer):
    config_class = RetrainConfig
    starts_from_base = True

    @classmethod
    def sources(cls, args: FinetuneConfig, forget: Sequence[Subject], retain: Sequence[Subject]) -> Sources:
        return super().sources(args, (), retain)
