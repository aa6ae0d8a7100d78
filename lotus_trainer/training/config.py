"""The options that every trainer has, on top of TRL's."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from trl import SFTConfig

from lotus_trainer.data.variety import MAX_PHRASINGS
from lotus_trainer.families.checkpoint import has_fast_bf16
from lotus_trainer.settings import check_bounds, option, require
from lotus_trainer.training.inherited import check_inherited, check_optimizer
from lotus_trainer.training.launch import with_offload

# Augmentation and auxiliary rows. They belong to the data, so a comparison gives every method the same.
DATA_OPTIONS = ("views", "phrasings", "text_rows", "keep_perception", "keep_general")
FROZEN_BLOCKS = "The share of the language model's blocks, from the first, that do not train."
_PER_IMAGE = "Questions drawn together about one image. 1 draws them independently."
_VIEWS = "Subjects with fewer pictures get copies that are turned, shifted and before another backdrop."
_GENERAL = "With text_rows, train on the model's own answers to general questions too, so that it keeps them."
_EPOCHS, _MIN_STEPS = 1.0, 120


@dataclass
class TrainingConfig(SFTConfig):
    """Batch sizes count questions. An epoch asks every question once about each view."""

    tuning: Literal["lora", "full"] = option("lora", "lora trains adapters, and full the weights themselves.")
    frozen_blocks: float = option(0.0, FROZEN_BLOCKS)
    train_projector: bool = option(False, "Train the projector as well as the language model.")
    train_tower: bool = option(False, "Train the vision tower too. It then runs at every step.")
    offload: Literal["none", "optimizer", "all"] = option(
        "none", "What ZeRO-3 keeps in CPU memory: none, optimizer (its state) or all (the weights too)."
    )
    lora_r: int = option(16, "Rank of the LoRA adapters.")
    lora_dropout: float = option(0.0, "Dropout on the adapters' inputs.")
    lora_alpha: float = option(32.0, "LoRA's scale is lora_alpha / lora_r.")
    dtype: Literal["auto", "bfloat16", "float32"] = option(
        "auto", "Of the frozen weights. auto: bfloat16 for a bfloat16 checkpoint on hardware that has it, else float32."
    )
    split_images: bool | None = option(
        None, "Idefics3 and SmolVLM: cut each image into tiles. Default: as the model does."
    )
    system_prompt: str | None = option(None, "The one that the model is used with.")
    questions_per_image: int = option(6, _PER_IMAGE)
    min_steps: int | None = option(None, "Go on past the epochs until this many steps are done.")
    views: int = option(3, _VIEWS)
    phrasings: int = option(3, "Facts with fewer questions get rephrased ones.")
    text_rows: bool = option(True, "Train on text-only questions too. Unlearning makes those that are missing.")
    keep_general: bool = option(False, _GENERAL)

    logging_steps: float = 5
    disable_tqdm: bool | None = False
    save_steps: float = option(0.1, "Steps between checkpoints or, below 1, their share of the run.", above=0)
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
        require(self, ["lora_dropout", "frozen_blocks"], lambda value: 0 <= value < 1, "at least 0 and below 1")
        require(self, ["save_strategy"], lambda value: value != "best", "steps, epoch or no")
        require(
            self,
            ["resume_from_checkpoint"],
            lambda value: str(value).casefold() in ("none", "true"),
            "left out: the same command with the same output_dir resumes by itself",
        )
        check_bounds(self)
        check_inherited(self)
        if self.offload != "none":
            self.deepspeed: Any = with_offload(self.deepspeed, self.offload)
        self.use_cpu: bool = self.use_cpu or not torch.cuda.is_available()
        if self.bf16 is None:
            self.bf16: bool | None = self.dtype != "float32" and has_fast_bf16(
                torch.device("cpu" if self.use_cpu else "cuda")
            )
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

    num_train_epochs: float | None = field(
        default=None, metadata={"help": f"Default: {_EPOCHS}, and at least {_MIN_STEPS} steps."}
    )
    views: int = option(12, _VIEWS)
    per_device_train_batch_size: int = 8
    questions_per_image: int = option(2, _PER_IMAGE)
    warmup_steps: float = 0.05
    retain_ratio: int = option(1, "Retain questions in a batch for each forget question.", above=0)
    keep_perception: bool = option(True, "Retain what is visible in forgotten subjects' pictures.")
    keep_general: bool = option(True, _GENERAL)

    def __post_init__(self) -> None:
        if self.num_train_epochs is None:
            # One person's epoch is too few steps to learn who they are.
            self.num_train_epochs, self.min_steps = _EPOCHS, _MIN_STEPS if self.min_steps is None else self.min_steps
        super().__post_init__()
