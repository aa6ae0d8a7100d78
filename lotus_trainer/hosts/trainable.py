"""Which of the weights that a host would train are trained."""

from typing import Any

from torch import nn

from lotus_trainer.errors import LotusError
from lotus_trainer.hosts.settings import HostSettings


def freeze(model: Any, settings: HostSettings) -> None:
    """Hosts have models of any family, so the decoder is found as the module that holds the token embeddings."""
    embeddings = model.get_input_embeddings()
    decoder = next(module for module in model.modules() if any(child is embeddings for child in module.children()))
    blocks = [block for child in decoder.children() if isinstance(child, nn.ModuleList) for block in child]
    lower = blocks[: int(settings.frozen_blocks * len(blocks))]
    # Training the embeddings would change what the frozen blocks are given.
    frozen = {weight for module in ([embeddings, *lower] if lower else []) for weight in module.parameters()}
    before_head = set(model.parameters()) - set(model.get_output_embeddings().parameters())
    if not settings.train_vision:
        frozen |= before_head - set(decoder.parameters())
    for weight in frozen:
        weight.requires_grad_(False)
    if not any(weight.requires_grad for weight in before_head):
        raise LotusError(
            "Nothing before the output head is left to train, and LOTUS moves hidden states. "
            "Train the language model or its adapter, or lower trainer.method_args.frozen_blocks."
        )
