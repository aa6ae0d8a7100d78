"""Whole weights in a process that runs ZeRO-3."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from torch import nn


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


def gathered(parameters: list[nn.Parameter]) -> AbstractContextManager[Any]:
    """Make sharded parameters whole for reading. Every rank must enter."""
    if not any(hasattr(parameter, "ds_id") for parameter in parameters):
        return nullcontext()
    from deepspeed.runtime.zero import GatheredParameters

    return GatheredParameters(parameters)
