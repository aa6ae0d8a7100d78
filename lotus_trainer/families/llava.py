"""LLaVA-1.5."""

from pathlib import Path
from typing import Any

from lotus_trainer.families.base import Family
from lotus_trainer.families.transformers4 import rewrite_config, rewrite_processor, rewrite_tokenizer

_CLIP = "clip_vision_model"
# Where the published checkpoints keep each part. Under other names, transformers 4 leaves it random and only warns.
_PUBLISHED_NAMES = {
    "model.vision_tower.": "vision_tower.vision_model.",
    "model.multi_modal_projector.": "multi_modal_projector.",
    "model.language_model.": "language_model.model.",
    "lm_head.": "language_model.lm_head.",
}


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
        processor.num_additional_image_tokens = int(config.vision_config.model_type == _CLIP)

    def save(self, model: Any, processor: Any, folder: Path) -> None:
        """As LLaVA-1.5 was published, so that the harnesses that pin transformers 4 load it too."""
        config, vision = model.config, model.config.vision_config
        if vision.model_type != _CLIP:
            super().save(model, processor, folder)
            return
        # Version 4 takes a prompt with fewer image tokens than this for one whose images it must still expand.
        patches = (vision.image_size // vision.patch_size) ** 2
        config.image_seq_length = patches + (config.vision_feature_select_strategy == "full")
        weights = {_published_name(name): weight for name, weight in model.state_dict().items()}
        if config.tie_word_embeddings:
            del weights[_published_name("lm_head.weight")]
        model.save_pretrained(folder, state_dict=weights, save_original_format=False)
        processor.save_pretrained(folder)
        rewrite_config(folder)
        rewrite_processor(folder, processor)
        rewrite_tokenizer(folder, processor.tokenizer)


def _published_name(name: str) -> str:
    prefix = next(prefix for prefix in _PUBLISHED_NAMES if name.startswith(prefix))
    return _PUBLISHED_NAMES[prefix] + name.removeprefix(prefix)
