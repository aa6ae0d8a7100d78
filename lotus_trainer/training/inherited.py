"""Which of transformers' and TRL's options act here. Any other would be ignored, so setting it is an error."""

from dataclasses import MISSING, fields
from typing import Any

import torch
from transformers import Trainer, get_scheduler
from transformers.integrations import get_available_reporting_integrations
from trl import SFTConfig

from lotus_trainer.errors import LotusError, first_line

_SUPPORTED = """
    output_dir per_device_train_batch_size num_train_epochs max_steps learning_rate lr_scheduler_type
    lr_scheduler_kwargs warmup_steps optim optim_args weight_decay adam_beta1 adam_beta2 adam_epsilon
    gradient_accumulation_steps max_grad_norm bf16 tf32 activation_checkpointing activation_checkpointing_kwargs
    gradient_checkpointing gradient_checkpointing_kwargs torch_empty_cache_steps logging_strategy logging_steps
    logging_first_step log_on_each_node log_level log_level_replica disable_tqdm report_to run_name project
    full_determinism seed use_cpu dataloader_pin_memory ddp_backend ddp_timeout deepspeed local_rank
    skip_memory_metrics do_train save_strategy save_steps resume_from_checkpoint
"""
SUPPORTED = frozenset(_SUPPORTED.split())


def check_inherited(config: Any) -> None:
    inherited = {field.name for field in fields(SFTConfig) if field.init} - SUPPORTED
    for field in fields(config):
        if field.name in inherited:
            default = field.default if field.default_factory is MISSING else field.default_factory()
            if getattr(config, field.name) != default:
                raise LotusError(f"{field.name} is not supported by these trainers. Leave it out.")
    loggers = [config.report_to] if isinstance(config.report_to, str) else config.report_to or []
    for logger in set(loggers) - {"none", *get_available_reporting_integrations()}:
        raise LotusError(f"report_to is {logger!r}, and no such logger is installed. Install it, or leave it out.")


def check_optimizer(config: Any) -> None:
    """Build the optimiser and its schedule on one number."""
    try:
        kind, options = Trainer.get_optimizer_cls_and_kwargs(config)
    except (ImportError, ValueError, AttributeError, TypeError):
        raise LotusError(
            f"optim {config.optim.value} cannot run here. Install its package, or choose another."
        ) from None
    try:
        optimizer = kind([torch.zeros(1, 1, requires_grad=True)], **options)
        get_scheduler(config.lr_scheduler_type, optimizer, 1, 10, config.lr_scheduler_kwargs)
    except (ValueError, TypeError) as error:
        raise LotusError(f"The optimiser's or the schedule's options are not valid: {first_line(error)}.") from None
