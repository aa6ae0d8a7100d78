"""LOTUS's options joined with the trainer's."""

from dataclasses import dataclass

from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.training.config import UnlearnConfig


@dataclass
class LotusConfig(LotusSettings, UnlearnConfig):
    learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        self.check()
        super().__post_init__()
