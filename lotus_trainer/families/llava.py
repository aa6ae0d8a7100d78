"""LLaVA-1.5."""

from typing import Any

from lotus_trainer.families.base import Family


class Llava(Family):
    name = "LLaVA-1.5"
    tower = "model.vision_tower"
    projector = "model.multi_modal_projector"
    end_of_turn = "</s>"

    def prepare_processor(self, processor: Any, config: Any, split_images: bool | None) -> None:
        """Processors saved by transformers 4 lack what it takes to count an image's tokens."""
        super().prepare_processor(processor, config, split_images)
        processor.patch_size = config.vision_config.patch_size
        processor.vision_feature_select_strategy = config.vision_feature_select_strategy
        processor.num_additional_image_tokens = int(config.vision_config.model_type == "clip_vision_model")
