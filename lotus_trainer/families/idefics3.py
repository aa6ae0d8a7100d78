"""Idefics3 and SmolVLM."""

from typing import Any

from lotus_trainer.families.base import Family


class Idefics3(Family):
    name = "Idefics3/SmolVLM"
    language_model = "model.text_model"
    tower = "model.vision_model"
    projector = "model.connector"
    image_inputs = ("pixel_values", "pixel_attention_mask")
    image_dimension = 1
    end_of_turn = "<end_of_utterance>"

    def prepare_processor(self, processor: Any, config: Any, split_images: bool | None) -> None:
        if split_images is not None:
            processor.image_processor.do_image_splitting = split_images
