"""LOTUS's options joined with the trainer's."""

from dataclasses import dataclass

from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.settings import option
from lotus_trainer.training.config import FROZEN_BLOCKS, UnlearnConfig


@dataclass
class LotusConfig(LotusSettings, UnlearnConfig):
    learning_rate: float = 2e-3
    frozen_blocks: float = option(0.5, FROZEN_BLOCKS)

    def __post_init__(self) -> None:
        self.check()
        super().__post_init__()
