"""How this process was launched, and what DeepSpeed needs before a config is made."""

import json
import os
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from lotus_trainer.errors import LotusError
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
    # `accelerate launch` passes its own choice on. Here the option dtype decides, under every launcher.
    os.environ.pop("ACCELERATE_MIXED_PRECISION", None)
    if not is_launched():
        if options.get("deepspeed"):
            raise LotusError("deepspeed is set, and there is no launcher. Start with `deepspeed run_unlearn.py`.")
        return options
    if not find_spec("deepspeed"):
        raise LotusError("Training under a launcher needs DeepSpeed, which is not installed. Run it as one process.")
    if options.get("use_cpu") or not torch.cuda.is_available():
        import deepspeed

        deepspeed.init_distributed(dist_backend="gloo", auto_mpi_discovery=False, verbose=False)
    return {"deepspeed": str(CONFIGS / "zero3.json")} | options


def with_offload(zero: str | dict[str, Any] | None, offload: str) -> dict[str, Any]:
    if zero is None:
        raise LotusError("offload needs ZeRO-3. Start with `deepspeed run_unlearn.py`, or leave it out.")
    config = deepcopy(zero) if isinstance(zero, dict) else json.loads(Path(zero).read_bytes())
    for what in ["optimizer", "param"] if offload == "all" else ["optimizer"]:
        config["zero_optimization"][f"offload_{what}"] = {"device": "cpu", "pin_memory": torch.cuda.is_available()}
    # Otherwise accelerate swaps any optimiser, SGD too, for DeepSpeed's Adam, and says nothing.
    return config | {"zero_force_ds_cpu_optimizer": False}
