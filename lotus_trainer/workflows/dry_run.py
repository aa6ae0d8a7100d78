"""`--dry-run`."""

from pathlib import Path
from typing import Any

import torch

from lotus_trainer.families.sharding import skeleton
from lotus_trainer.training.estimate import activation_bytes, batch_load, device_bytes, feature_bytes, host_bytes
from lotus_trainer.training.schedule import count_steps
from lotus_trainer.training.trainable import make_trainable
from lotus_trainer.training.trainer import EngineTrainer
from lotus_trainer.workflows.plan import make_plan

_DEVICES = (1, 2, 4, 8)


def dry_run(
    method: str = "lotus",
    model: str | Path | None = None,
    data: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    earlier_run: str | Path | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Check what `unlearn` would, and estimate the run on GPUs. No weight is downloaded or loaded.

    With "vanilla" or "retrained" as the method, it does so for `finetune`.
    """
    given = {"model": model, "data": data} | options
    plan = make_plan(method, output_dir, config, overwrite, given, earlier_run, dry=True)
    args, model_config = plan.args, plan.checkpoint.config()
    dtype = plan.checkpoint.dtype(args.dtype, torch.device("meta"))
    empty, width, stored = skeleton(model_config), dtype.itemsize, getattr(torch, plan.checkpoint.stored_dtype)
    weights, sources = empty.num_parameters(), plan.method.sources(args, *plan.datasets)
    trained = activations = features = 0
    if takes_steps := issubclass(plan.method, EngineTrainer):
        with torch.device("meta"):
            trained = sum(p.numel() for p in make_trainable(empty, args).parameters() if p.requires_grad)
        load = batch_load(sources, args, model_config, plan.processor)
        activations = activation_bytes(load, model_config, width, args.activation_checkpointing, args.train_tower)
        features = feature_bytes(sources, args, model_config, plan.processor, width)
    offload = args.offload if takes_steps else "none"
    host = host_bytes(weights, trained, width, dtype not in (stored, torch.float32), offload)
    return {
        "method": method,
        "model": plan.model,
        "dtype": str(dtype).removeprefix("torch."),
        "forget_subjects": len(plan.split.forget),
        "retain_subjects": len(plan.split.retain),
        "questions_per_epoch": next(iter(sources.values())).questions,
        "parameters": weights,
        "trainable_parameters": trained,
        # The export may be kept in fp32, and two checkpoints exist while one is written.
        "disk_bytes": max(4 * weights + 12 * trained, 2 * 12 * trained),
        "cache_bytes": features,
        "devices": {
            ranks: {
                "steps": count_steps(sources, args, ranks)[1] if takes_steps else 0,
                "device_bytes": device_bytes(weights, trained, width, activations, ranks, offload),
                "host_bytes": host,
            }
            for ranks in _DEVICES
        },
    }
