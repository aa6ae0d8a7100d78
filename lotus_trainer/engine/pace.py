"""How much work goes together on a device. None of it changes a result."""

from dataclasses import dataclass
from typing import Any

import torch

_CPU_MEMORY_BYTES = 1 << 30
# Of what the weights leave free on a GPU.
_GPU_MEMORY_SHARE = 0.3


@dataclass(frozen=True)
class Pace:
    # Tokens in one forward pass without gradients.
    pass_tokens: int
    # Tokens, of prompts and answers, whose keys and values are held while a group of answers is written.
    memory_tokens: int
    # Queries in one block of attention: of a prompt, and of answers that are being written.
    block_tokens: int
    block_answers: int
    fused_attention: bool

    @classmethod
    def of(cls, model: Any) -> "Pace":
        """A CPU pays for each masked score, and a GPU for each kernel that is launched."""
        text = model.config.get_text_config()
        key_width = text.hidden_size // text.num_attention_heads * text.num_key_value_heads
        token_bytes = 2 * text.num_hidden_layers * key_width * model.dtype.itemsize
        if model.device.type != "cuda":
            return cls(1024, max(1024, min(16384, _CPU_MEMORY_BYTES // token_bytes)), 160, 16, False)
        # From the card's size and not from what is free now, so that a rerun groups, and rounds, alike.
        room = torch.cuda.get_device_properties(model.device).total_memory - model.get_memory_footprint()
        return cls(4096, max(4096, min(32768, int(_GPU_MEMORY_SHARE * room / token_bytes))), 1024, 256, True)
