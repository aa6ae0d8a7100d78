"""What the engine needs to know about a model family."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lotus_trainer.errors import LotusError

Part = Literal["tower", "projector", "language"]


class Family:
    """The defaults suit a decoder with ordinary rotary positions."""

    name: str
    # Paths inside the `...ForConditionalGeneration` model.
    language_model: str = "model.language_model"
    tower: str
    projector: str
    # The processor's outputs that `get_image_features` takes.
    image_inputs: tuple[str, ...] = ("pixel_values",)
    # The dimension along which several images' inputs join into those of one call.
    image_dimension: int = 0
    # What stands between the template's prompt and an answer, and what ends the answer.
    answer_prefix: str = " "
    end_of_turn: str
    # What stands on either side of the image token, in a prompt that has no chat template.
    image_brackets: tuple[str, str] = ("", "")

    def prepare_processor(self, processor: Any, config: Any, split_images: bool | None) -> None:
        """Apply the image options that this family has."""
        if split_images:
            raise LotusError(f"{self.name} does not cut images into tiles. Leave split_images out.")

    def save(self, model: Any, processor: Any, folder: Path) -> None:
        model.save_pretrained(folder)
        processor.save_pretrained(folder)

    def image_features(self, model: Any, images: Sequence[Mapping[str, Tensor]]) -> Tensor:
        """(image tokens, hidden) for the images in turn, from one call of the tower."""
        keys = [key for key in self.image_inputs if key in images[0]]
        joined = {key: torch.cat([image[key] for image in images], self.image_dimension) for key in keys}
        joined["pixel_values"] = joined["pixel_values"].to(model.dtype)
        return torch.cat(list(model.model.get_image_features(**joined, return_dict=True).pooler_output))

    def part_of(self, path: str) -> Part:
        """The part that a module or parameter belongs to. Qwen2-VL's projector lies inside its tower."""
        if f"{path}.".startswith(f"{self.projector}."):
            return "projector"
        return "tower" if f"{path}.".startswith(f"{self.tower}.") else "language"

    def mlps(self, model: Any, part: Part) -> list[list[nn.Linear]]:
        """The linear maps of each block's MLP, first block first. The last map of each reads the hidden neurons."""
        names = ("fc1", "fc2") if part == "tower" else ("gate_proj", "up_proj", "down_proj")
        found = (m for path, m in model.named_modules() if path.endswith(".mlp") and self.part_of(path) == part)
        return [[getattr(mlp, name) for name in names] for mlp in found]

    def image_positions(self, model: Any, inputs: Mapping[str, Tensor]) -> Tensor:
        """(3, tokens) positions of one image's tokens, counted from its first."""
        return torch.arange(inputs["input_ids"].shape[1]).expand(3, -1)

    def position_ids(self, positions: Tensor) -> Tensor:
        """The model's `position_ids` for (3, batch, length) positions."""
        return positions[0]
