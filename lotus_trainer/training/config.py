"""The options that every trainer has, on top of TRL's."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from trl import SFTConfig

from lotus_trainer.data.variety import MAX_PHRASINGS
from lotus_trainer.settings import option, require
from lotus_trainer.training.inherited import check_inherited, check_optimizer


@dataclass
class TrainingConfig(SFTConfig):
    """Batch sizes count questions. An epoch asks every question once about each view."""

    lora_r: int = option(16, "Rank of the LoRA adapters on the language model.")
    lora_alpha: float = option(32.0, "LoRA's scale is lora_alpha / lora_r.")
    dtype: Literal["auto", "bfloat16", "float32"] = option(
        "auto", "Of the frozen weights. auto: bfloat16 for a 16-bit checkpoint on hardware that has it, else float32."
    )
    split_images: bool | None = option(
        None, "Idefics3 and SmolVLM: cut each image into tiles. Default: as the model does."
    )
    questions_per_image: int = option(6, "Questions drawn together about one image. 1 draws them independently.")
    views: int = option(3, "Subjects with fewer pictures get turned and shifted copies.")
    phrasings: int = option(3, "Facts with fewer questions get rephrased ones.")
    text_rows: bool = option(True, "Train on text-only questions too.")

    logging_steps: float = 5
    disable_tqdm: bool | None = False
    save_strategy: str = "no"
    dataloader_pin_memory: bool = False
    remove_unused_columns: bool = False
    max_length: int | None = None
    ddp_find_unused_parameters: bool | None = False
    dataset_kwargs: dict[str, Any] | str | None = field(default_factory=lambda: {"skip_prepare_dataset": True})

    def __post_init__(self) -> None:
        positive = ("lora_r", "lora_alpha", "questions_per_image", "views", "phrasings", "learning_rate")
        batching = ("per_device_train_batch_size", "gradient_accumulation_steps", "num_train_epochs")
        require(self, (*positive, *batching), lambda value: value > 0, "above 0")
        require(self, ["phrasings"], lambda value: value <= MAX_PHRASINGS, f"at most {MAX_PHRASINGS}")
        require(self, ["max_length"], lambda value: value is None, "unset: nothing is ever truncated")
        require(self, ["push_to_hub"], lambda value: not value, "off: check model/ first, then upload it")
        require(self, ["seed"], lambda value: 0 <= value < 2**32, "between 0 and 2^32 - 1")
        check_inherited(self)
        self.use_cpu: bool = self.use_cpu or not torch.cuda.is_available()
        if self.activation_checkpointing is None and self.gradient_checkpointing is None:
            # It saves a GPU's memory. On a CPU it only costs time.
            self.activation_checkpointing: bool | None = not self.use_cpu
        super().__post_init__()
        check_optimizer(self)

    @property
    def n_gpu(self) -> int:
        """With no launcher, the Trainer would spread a batch over all GPUs, which examples cannot be."""
        return min(1, super().n_gpu)


@dataclass
class FinetuneConfig(TrainingConfig):
    learning_rate: float = 1e-3
    num_train_epochs: float = 4.0
    per_device_train_batch_size: int = 18
    warmup_steps: float = 0.05
    split_images: bool | None = option(False, "Idefics3 and SmolVLM: cut each image into up to 17 tiles.")


@dataclass
class UnlearnConfig(TrainingConfig):
    """`per_device_train_batch_size` counts forget questions."""

    retain_ratio: int = option(3, "Retain questions in a batch for each forget question.")
    keep_perception: bool = option(True, "Retain what is visible in forgotten subjects' pictures.")

    def __post_init__(self) -> None:
        require(self, ["retain_ratio"], lambda value: value > 0, "above 0")
        super().__post_init__()
