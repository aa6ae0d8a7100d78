"""Which weights train."""

from typing import Any

from peft import LoraConfig, PeftConfig, get_peft_model
from torch import nn

from lotus_trainer.errors import LotusError
from lotus_trainer.families.registry import family_of
from lotus_trainer.training.config import TrainingConfig


def make_trainable(model: Any, args: TrainingConfig, peft_config: PeftConfig | None = None) -> Any:
    """The model to train, with adapters or without, and with fp32 masters: bf16 would drop a step of 1e-5."""
    family = family_of(model.config.model_type)
    trained = {"language": True, "projector": args.train_projector, "tower": args.train_tower}
    blocks = model.get_submodule(family.language_model).layers
    frozen = [f"{family.language_model}.layers.{number}." for number in range(int(args.frozen_blocks * len(blocks)))]

    if frozen:
        # Training them would change what the frozen blocks are given.
        frozen.append(f"{family.language_model}.embed_tokens.")

    def trains(name: str) -> bool:
        return trained[family.part_of(name)] and not name.startswith(tuple(frozen))

    if args.tuning == "full":
        if peft_config:
            raise LotusError("peft_config is given, and tuning is full. Choose one.")
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(trains(name))
        adapted = model
    else:
        linears = (name for name, module in model.named_modules() if isinstance(module, nn.Linear))
        targets = [name for name in linears if trains(name) and name != "lm_head"]
        ours = LoraConfig(
            r=args.lora_r, lora_alpha=args.lora_alpha, lora_dropout=args.lora_dropout, target_modules=targets
        )
        adapted = get_peft_model(model, peft_config or ours)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and not trained[part := family.part_of(name)]:
            raise LotusError(f"peft_config adapts the {part}, which is frozen. Leave it out, or set train_{part}.")
        # DeepSpeed keeps masters of its own, in the optimiser.
        if parameter.requires_grad and not args.deepspeed:
            parameter.data = parameter.data.float()
    return adapted
