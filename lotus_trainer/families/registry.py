"""The family of a `model_type`."""

from lotus_trainer.errors import LotusError
from lotus_trainer.families.base import Family
from lotus_trainer.families.idefics3 import Idefics3
from lotus_trainer.families.llava import Llava
from lotus_trainer.families.qwen2_vl import Qwen2VL

FAMILIES: dict[str, Family] = {"llava": Llava(), "qwen2_vl": Qwen2VL(), "idefics3": Idefics3()}


def family_of(model_type: str, source: object = "The model") -> Family:
    if model_type not in FAMILIES:
        supported = ", ".join(f"{family.name} ({key})" for key, family in FAMILIES.items())
        raise LotusError(f"{source} has model_type {model_type!r}, which is not supported. Use one of {supported}.")
    return FAMILIES[model_type]
