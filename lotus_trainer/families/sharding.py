"""Whole weights in a process that runs ZeRO-3."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn


@contextmanager
def unsharded() -> Iterator[None]:
    """Hide the ZeRO-3 config from transformers, which would shard each model that it builds, with all ranks."""
    from transformers.integrations import deepspeed

    reference = deepspeed._hf_deepspeed_config_weak_ref
    deepspeed.unset_hf_deepspeed_config()
    try:
        yield
    finally:
        deepspeed._hf_deepspeed_config_weak_ref = reference


def whole(parameter: nn.Parameter) -> Tensor:
    """Its value, from the optimiser's fp32 master where DeepSpeed keeps one. Every rank must call this."""
    if not (hasattr(parameter, "ds_id") or hasattr(parameter, "_hp_mapping")):
        return parameter.detach()
    from deepspeed.runtime.zero import GatheredParameters
    from deepspeed.utils import safe_get_full_fp32_param

    if parameter.requires_grad:
        return safe_get_full_fp32_param(parameter)
    with GatheredParameters([parameter]):
        return parameter.detach().clone()


def skeleton(config: Any) -> Any:
    """A model of this config with no weights."""
    from accelerate import init_empty_weights
    from transformers import AutoModelForImageTextToText

    with unsharded(), init_empty_weights(include_buffers=False):
        model = AutoModelForImageTextToText.from_config(deepcopy(config), dtype=torch.float32)
    model.tie_weights()
    return model
