"""One forward pass over a row of tokens, with the head on a few of them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from lotus_trainer.engine.attention import Layout
from lotus_trainer.families.base import Family

# With "all", each state is a stack of every block's output and then the last state.
Layer = int | Literal["all"] | None


@dataclass(frozen=True)
class Forward:
    family: Family
    model: Any
    # The model, or the wrapper that PEFT, DDP or DeepSpeed put around it.
    call: Callable[..., Any]

    def __call__(
        self,
        ids: Tensor,
        positions: Tensor,
        layout: Layout,
        keep: Tensor,
        features: Callable[[], list[Tensor]] | None = None,
        layer: Layer = None,
    ) -> tuple[Tensor, Tensor]:
        """Logits at the indices `keep`, and every token's state after `layer` or at the end.

        Features go in by a hook, so that a trained tower runs inside the wrapper's autocast and ZeRO-3's trace.
        """
        model, device, hidden = self.model, self.model.device, list[Tensor]()
        keep = keep.to(device)

        def show(_backbone: torch.nn.Module, _arguments: Any, options: dict[str, Any]) -> None:
            if features:
                images = [image.to(device) for image in features()]
                options["mm_encoder_outputs"] = {"image": BaseModelOutputWithPooling(pooler_output=images)}

        def narrow(_head: torch.nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor]:
            hidden.append(arguments[0].squeeze(0))
            return (hidden[-1][keep][None],)

        with ExitStack() as hooks:
            hooks.enter_context(model.get_output_embeddings().register_forward_pre_hook(narrow))
            hooks.enter_context(model.model.register_forward_pre_hook(show, with_kwargs=True))
            blocks = model.get_submodule(self.family.language_model).layers
            for block in blocks if layer == "all" else [] if layer is None else [blocks[layer]]:
                hooks.enter_context(block.register_forward_hook(lambda *call: hidden.append(call[2].squeeze(0))))
            position_ids = self.family.position_ids(positions.to(device)[:, None])
            output = self.call(input_ids=ids.to(device)[None], position_ids=position_ids, **layout.inputs(model))
        return output.logits.squeeze(0), torch.stack(hidden, dim=1) if layer == "all" else hidden[0]
