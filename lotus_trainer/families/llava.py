"""LLaVA-1.5."""

from lotus_trainer.families.base import Family


class Llava(Family):
    name = "LLaVA-1.5"
    vision_modules = ("model.vision_tower", "model.multi_modal_projector")
    end_of_turn = "</s>"
