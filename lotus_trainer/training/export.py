"""A whole, merged model. An adapter could be taken off again, and the knowledge would be back."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from lotus_trainer.errors import LotusError
from lotus_trainer.families.sharding import gathered, unsharded
from lotus_trainer.files import staged

# The share of the update that must outlast rounding to 16 bits. Below it, the export is fp32.
MIN_SURVIVING = 0.95


@torch.no_grad()
def export_merged(peft_model: Any, processor: Any, folder: Path, write: bool) -> None:
    """Every rank must call this, because ZeRO-3 gathers weights from all. The trained model is left unchanged."""
    model = peft_model.get_base_model()
    weights, updates = _gather(model, keep=write)
    if not write:
        return
    merged = {name: weights[name].float() + update for name, update in updates.items()}
    if not all(weight.isfinite().all() for weight in merged.values()):
        raise LotusError("The trained weights are not finite, so nothing was exported. Lower learning_rate.")
    dtype = model.dtype if _surviving(weights, updates, model.dtype) >= MIN_SURVIVING else torch.float32
    with unsharded(), staged(folder) as draft:
        _rebuilt(model, weights | merged, dtype).save_pretrained(draft)
        processor.save_pretrained(draft)


def _rebuilt(model: Any, weights: dict[str, Tensor], dtype: torch.dtype) -> Any:
    """A model of the same class around these weights, with no trace of PEFT or DeepSpeed."""
    with torch.device("meta"):
        plain = type(model)(deepcopy(model.config))
    plain.load_state_dict({name: weight.to(dtype) for name, weight in weights.items()}, assign=True)
    plain.tie_weights()
    plain.generation_config = deepcopy(model.generation_config)
    for config in (plain.config, plain.config.get_text_config(), plain.config.vision_config):
        config.dtype = dtype
    # Training switches the key-value cache off, which would slow every user's `generate`.
    plain.config.use_cache = plain.config.get_text_config().use_cache = True
    return plain


def _gather(model: nn.Module, keep: bool) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Frozen weights and LoRA updates on the CPU, by plain name, fetched a module at a time to spare the GPU."""
    weights: dict[str, Tensor] = {}
    updates: dict[str, Any] = {}
    for name, module in model.named_modules():
        if isinstance(module, LoraLayer):
            with gathered(list(module.parameters())):
                if keep:
                    updates[f"{name}.weight"] = sum(module.get_delta_weight(a).cpu() for a in module.active_adapters)
        elif ".lora_" not in name:
            own = dict(module.named_parameters(recurse=False))
            with gathered(list(own.values())):
                if keep:
                    plain = name.removesuffix(".base_layer")
                    weights |= {f"{plain}.{key}": value.to("cpu", copy=True) for key, value in own.items()}
    return weights, updates


def _surviving(weights: dict[str, Tensor], updates: dict[str, Tensor], dtype: torch.dtype) -> float:
    """The rounded update's length along the true one, as a share of it."""
    kept = total = 0.0
    for name, update in updates.items():
        before = weights[name].float()
        kept += float((((before + update).to(dtype).float() - before) * update).sum())
        total += float(update.float().square().sum())
    return kept / total if total else 1.0
