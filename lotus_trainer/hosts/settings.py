"""A host's `trainer.method_args` for LOTUS. Their defaults are in configs/trainer/LOTUS.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import yaml

from lotus_trainer.data.variety import MAX_PHRASINGS
from lotus_trainer.errors import LotusError, did_you_mean
from lotus_trainer.lotus.settings import LotusSettings
from lotus_trainer.options import checked
from lotus_trainer.settings import require

CONFIGS = Path(__file__).with_name("configs")


@dataclass(kw_only=True)
class HostSettings(LotusSettings):
    views: int
    phrasings: int
    text_rows: bool
    keep_perception: bool
    questions_per_image: int
    retain_ratio: int
    min_steps: int | None
    frozen_blocks: float
    train_vision: bool

    @classmethod
    def read(cls, method_args: Mapping[str, Any]) -> "HostSettings":
        known = [field.name for field in fields(cls)]
        for name in method_args.keys() - known:
            raise LotusError(f"LOTUS has no trainer.method_args.{name}.{did_you_mean(name, known)} Leave it out.")
        defaults = yaml.safe_load((CONFIGS / "trainer" / "LOTUS.yaml").read_bytes())["method_args"]
        settings = cls(**checked(cls, {**defaults, **method_args}, "trainer.method_args."))
        settings.check()
        return settings

    def check(self) -> None:
        super().check()
        require(self, ["views", "questions_per_image", "retain_ratio"], lambda value: value > 0, "above 0")
        require(self, ["phrasings"], lambda value: 0 < value <= MAX_PHRASINGS, f"between 1 and {MAX_PHRASINGS}")
        require(self, ["frozen_blocks"], lambda value: 0 <= value < 1, "at least 0 and below 1")
        require(self, ["learn_curvature"], lambda value: not value, "off: the host would save it among the weights")
