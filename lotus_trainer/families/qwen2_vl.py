"""Qwen2-VL, whose image tokens have a position each in time, height and width."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from lotus_trainer.families.base import Family


class Qwen2VL(Family):
    name = "Qwen2-VL"
    tower = "model.visual"
    projector = "model.visual.merger"
    image_inputs = ("pixel_values", "image_grid_thw")
    answer_prefix = ""
    image_brackets = ("<|vision_start|>", "<|vision_end|>")
    end_of_turn = "<|im_end|>"

    def image_positions(self, model: Any, inputs: Mapping[str, Tensor]) -> Tensor:
        positions, _ = model.model.get_rope_index(
            inputs["input_ids"], inputs["mm_token_type_ids"], inputs["image_grid_thw"]
        )
        return positions[:, 0]

    def position_ids(self, positions: Tensor) -> Tensor:
        return positions
