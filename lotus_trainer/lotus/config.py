"""LOTUS's options joined with the trainer's."""

from dataclasses import dataclass

from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.training.config import UnlearnConfig


@dataclass
class LotusConfig(LotusSettings, UnlearnConfig):
    learning_rate: float = 1e-3
    num_train_epochs: float = 2.5
    per_device_train_batch_size: int = 6
    warmup_steps: float = 0.05

    def __post_init__(self) -> None:
        self.check()
        super().__post_init__()
