"""What the engine needs to know about a model family."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from lotus_trainer.errors import LotusError


class Family:
    """The defaults suit a decoder with ordinary rotary positions."""

    name: str
    # Paths inside the `...ForConditionalGeneration` model.
    language_model: str = "model.language_model"
    vision_modules: tuple[str, ...]
    # The processor's outputs that `get_image_features` takes.
    image_inputs: tuple[str, ...] = ("pixel_values",)
    # What stands between the template's prompt and an answer, and what ends the answer.
    answer_prefix: str = " "
    end_of_turn: str

    def prepare_processor(self, processor: Any, config: Any, split_images: bool | None) -> None:
        """Apply the image options that this family has."""
        if split_images:
            raise LotusError(f"{self.name} does not cut images into tiles. Leave split_images out.")

    def image_features(self, model: Any, inputs: Mapping[str, Tensor]) -> Tensor:
        """(image tokens, hidden) for one image."""
        wanted = {key: inputs[key] for key in self.image_inputs if key in inputs}
        wanted["pixel_values"] = wanted["pixel_values"].to(model.dtype)
        return model.model.get_image_features(**wanted, return_dict=True).pooler_output[0]

    def image_positions(self, model: Any, inputs: Mapping[str, Tensor]) -> Tensor:
        """(3, tokens) positions of one image's tokens, counted from its first."""
        return torch.arange(inputs["input_ids"].shape[1]).expand(3, -1)

    def position_ids(self, positions: Tensor) -> Tensor:
        """The model's `position_ids` for (3, batch, length) positions."""
        return positions[0]
