"""Attention in blocks of queries, each against only the keys that one of them may see.

Each query has a place, and each key an interval of places that see it. transformers calls `attend` from every layer.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import dropout as drop
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_NAME, _TOWER = "lotus_blocks", "lotus_tower"
# Keys are read in place, and masked, when this share of their range is needed. Otherwise they are gathered.
_DENSE = 0.8
# At once. All of a large picture's scores would take gigabytes.
_TOWER_QUERIES = 256
# cuDNN plans anew for every length, and no two blocks have the same.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class Block:
    keys: slice | Tensor
    mask: Tensor  # (queries, keys), to be added to the scores


def blocks_of(places: Iterable[Tensor], seen_from: Tensor, device: torch.device, dtype: torch.dtype) -> list[Block]:
    """A block for each run of ascending places. Key j is seen from `seen_from[0, j]` up to `seen_from[1, j]`."""
    blocks = []
    for run in places:
        first, last = torch.searchsorted(run, seen_from)
        needed = (first < last).nonzero()[:, 0]
        span = slice(int(needed[0]), int(needed[-1]) + 1)
        dense = len(needed) >= _DENSE * (span.stop - span.start)
        start, stop = seen_from[:, span if dense else needed].to(device)
        place = run.to(device)[:, None]
        hidden = (place < start) | (place >= stop)
        mask = torch.zeros(hidden.shape, dtype=dtype, device=device).masked_fill_(hidden, -torch.inf)
        blocks.append(Block(span if dense else needed.to(device), mask))
    return blocks


@dataclass
class Memory:
    """Every layer's keys and values for up to `capacity` tokens. Adding to it copies none of the earlier ones."""

    capacity: int
    filled: int = 0
    _layers: dict[int, Tensor] = field(default_factory=dict)

    def extended(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """(heads, capacity, size) each. The part that is not filled yet is in no block."""
        heads, count, size = values.shape
        if layer not in self._layers:
            self._layers[layer] = values.new_empty(2, heads, self.capacity, size)
        held, new = self._layers[layer], slice(self.filled, self.filled + count)
        held[0, :, new], held[1, :, new] = keys, values
        return held[0], held[1]


@dataclass(frozen=True)
class Layout:
    """Of one forward pass. With a `memory`, its tokens are the keys that follow those already there."""

    blocks: list[Block]
    fused: bool
    memory: Memory | None = None

    def inputs(self, model: Any) -> dict[str, Any]:
        """The model keeps `attend` afterwards, because activation checkpointing calls it again in the backward pass."""
        model.config.get_text_config()._attn_implementation = _NAME
        # With a 4D mask, transformers builds none. Any other attention would fail on this one, and not ignore it.
        return {"layout": self, "attention_mask": torch.empty(1, 1, 0, 0, device=model.device), "use_cache": False}


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    layout: Layout | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """With no layout, as when the model's owner calls it, this is transformers' SDPA."""
    if layout is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    queries, keys, values = (part.squeeze(0).to(value.dtype) for part in (query, key, value))
    if layout.memory:
        keys, values = layout.memory.extended(module.layer_idx, keys, values)
    blocks, kernel = layout.blocks, _fused if layout.fused else _in_steps
    parts = (queries.split([len(block.mask) for block in blocks], 1), _picked(keys, blocks), _picked(values, blocks))
    outputs = [
        kernel(q, k, v, block.mask.to(v.dtype), options["scaling"], options["dropout"]).transpose(0, 1)
        for block, q, k, v in zip(blocks, *parts, strict=True)
    ]
    return torch.cat(outputs)[None], None


@contextmanager
def faster_tower(model: Any) -> Iterator[None]:
    """Inside, a tower in bf16 on a CPU attends in steps."""
    config = model.config.vision_config
    before = config._attn_implementation
    if model.device.type == "cpu" and model.dtype == torch.bfloat16:
        config._attn_implementation = _TOWER
    try:
        yield
    finally:
        config._attn_implementation = before


def _attend_to_all(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    if attention_mask is not None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    queries, keys, values = (part.flatten(0, 1).contiguous() for part in (query, key, value))
    outputs = [
        _in_steps(block, keys, values, None, options["scaling"], options["dropout"]).transpose(0, 1)
        for block in queries.split(_TOWER_QUERIES, 1)
    ]
    return torch.cat(outputs).unflatten(1, query.shape[:2]).transpose(0, 1).contiguous(), None


def _picked(states: Tensor, blocks: list[Block]) -> Iterable[Tensor]:
    """Each block's keys or values, from (heads, tokens, size)."""
    states = states.contiguous()
    if not states.requires_grad or len(blocks) == 1:
        return (states[:, b.keys] if isinstance(b.keys, slice) else states.index_select(1, b.keys) for b in blocks)
    # All at once, or the backward pass would make a gradient of the whole length for each block.
    every = torch.arange(states.shape[1], device=states.device)
    indices = [every[block.keys] if isinstance(block.keys, slice) else block.keys for block in blocks]
    return states.index_select(1, torch.cat(indices)).split([len(index) for index in indices], 1)


def _fused(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float, dropout: float) -> Tensor:
    # With a mask, SDPA's own grouping of heads would fall back to the slowest kernel.
    if (group := len(query) // len(key)) > 1:
        key, value = (part[:, None].expand(-1, group, -1, -1).flatten(0, 1) for part in (key, value))
    with sdpa_kernel(_KERNELS):
        output = scaled_dot_product_attention(
            query[None], key[None], value[None], mask[None, None], dropout_p=dropout, scale=scaling
        )
    return output.squeeze(0)


def _in_steps(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float, dropout: float) -> Tensor:
    """On a CPU in bf16, two matrix products take less than half the time of the fused kernel."""
    scores = (query * scaling).reshape(len(key), -1, query.shape[-1]) @ key.mT
    if mask is not None:
        scores = (scores.view(len(query), *mask.shape) + mask).view(scores.shape)
    return (drop(scores.softmax(-1), dropout) @ value).view(query.shape)


for name, function in {_NAME: attend, _TOWER: _attend_to_all}.items():
    AttentionInterface.register(name, function)
    AttentionMaskInterface.register(name, sdpa_mask)
