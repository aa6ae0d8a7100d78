"""A trainer's arguments as TRL's users give them: a model's name, a `datasets.Dataset`, and no processor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peft import PeftModel

from lotus_trainer.data.records import PhotoQuestion, Split, examples_of
from lotus_trainer.data.table.dataset import as_split
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.errors import LotusError
from lotus_trainer.families.checkpoint import Checkpoint
from lotus_trainer.families.registry import family_of
from lotus_trainer.files import UNLEARNED
from lotus_trainer.progress import say
from lotus_trainer.training.config import UnlearnConfig


@dataclass(frozen=True)
class Inputs:
    model: Any
    args: Any
    split: Split
    processor: Any
    # The files that the model came from, if it was named.
    checkpoint: Checkpoint | None


def unlearning_inputs(
    method: Any, model: Any, args: UnlearnConfig | None, forget: Any, retain: Any, processor: Any
) -> Inputs:
    """All is checked before a named model loads."""
    if not isinstance(args := args or method.config_class(), method.config_class):
        raise LotusError(f"args is a {type(args).__name__}. Give {method.__name__} a {method.config_class.__name__}.")
    split = as_split(forget, retain)
    checkpoint = Checkpoint.find(model) if isinstance(model, str | Path) else None
    config = checkpoint.config() if checkpoint else model.config
    family = family_of(config.model_type)
    if processor is None:
        if not (checkpoint or config.name_or_path):
            raise LotusError("This model came from no files. Give its processor as processing_class.")
        processor = (checkpoint or Checkpoint.find(config.name_or_path, download=False)).load_processor()
    if not hasattr(processor, "image_processor"):
        raise LotusError("processing_class has no image processor. Give the model's AutoProcessor, or leave it out.")
    family.prepare_processor(processor, config, args.split_images)
    Prompter(family, processor).check(examples_of(split.subjects), args.system_prompt)
    method.check_inputs(args, split, config)
    seen = (q.text for s in split.forget for q in s.questions if q.visible and isinstance(q, PhotoQuestion))
    if args.keep_perception and (kept := list(dict.fromkeys(seen))):
        say("These forget questions ask what anyone can see, and are kept. Set keep_perception false to forget them:")
        say("\n".join(f"  {text[:100]!r}" for text in kept))
    if checkpoint:
        model = checkpoint.load_model(checkpoint.dtype(args.dtype, args.device), args.device)
    elif isinstance(model, PeftModel):
        # In 16 bits, merging would round a small adapter away.
        model = model.float().merge_and_unload()
    setattr(model.config, UNLEARNED, True)
    return Inputs(model.to(args.device), args, split, processor, checkpoint)
