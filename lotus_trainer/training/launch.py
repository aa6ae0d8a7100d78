"""How this process was launched, and what DeepSpeed needs before a config is made."""

import os
from typing import Any

import torch

from lotus_trainer.methods import CONFIGS

_LAUNCHER_VARIABLES = (
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "LOCAL_SIZE",
    "CROSS_RANK",
    "CROSS_SIZE",
    "MASTER_ADDR",
    "MASTER_PORT",
)


def is_launched() -> bool:
    return "LOCAL_RANK" in os.environ


def is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def single_process_environment() -> dict[str, str]:
    """For a child process that must not join the launcher's group."""
    return {key: value for key, value in os.environ.items() if key not in _LAUNCHER_VARIABLES}


def join_ranks(options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the ZeRO-3 config under a launcher. On CPUs, this also starts the process group."""
    if not is_launched():
        return options
    if options.get("use_cpu") or not torch.cuda.is_available():
        import deepspeed

        deepspeed.init_distributed(dist_backend="gloo", auto_mpi_discovery=False, verbose=False)
    return {"deepspeed": str(CONFIGS / "zero3.json")} | options
