"""A whole, merged model. An adapter could be taken off again, and the knowledge would be back."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model
from torch import Tensor

from lotus_trainer.data.records import Example
from lotus_trainer.engine.engine import Engine
from lotus_trainer.errors import Diverged
from lotus_trainer.families.checkpoint import Checkpoint
from lotus_trainer.families.registry import family_of
from lotus_trainer.families.sharding import skeleton, unsharded, whole
from lotus_trainer.files import flush, staged
from lotus_trainer.progress import say
from lotus_trainer.ranks import on_first_rank
from lotus_trainer.training.launch import is_first_rank
from lotus_trainer.training.model_card import model_card
from lotus_trainer.training.rounding import answer_logprobs, choose_probes, survives_rounding


class Exporter:
    """Made before training, when it notes the scores that tell how far training has moved the model."""

    def __init__(self, engine: Engine, model: Any, processor: Any, examples: Sequence[Example]) -> None:
        self._engine, self._processor, self._dtype = engine, processor, model.dtype
        self._probes = choose_probes(examples)
        self._before = answer_logprobs(engine, self._probes)
        # With the files that the model came from, the export has their precision and not that of training.
        self.source: Checkpoint | None = None
        # What the model card calls the method.
        self.method: str = "custom"

    @torch.no_grad()
    def write(self, trained: Any, folder: Path) -> None:
        """Every rank must call this, because ZeRO-3 gathers weights from all. `trained` is left unchanged."""
        copies: dict[Tensor, Tensor] = {}
        for parameter in trained.parameters():
            value = whole(parameter)
            if is_first_rank():
                copies[parameter] = value.to("cpu", torch.float32, copy=True)
        on_first_rank(lambda: self._write(trained, copies, folder))

    def _write(self, trained: Any, copies: dict[Tensor, Tensor], folder: Path) -> None:
        weights = {name: copies[parameter] for name, parameter in trained.named_parameters(remove_duplicate=False)}
        if not all(weight.isfinite().all() for weight in copies.values()):
            raise Diverged("The trained weights are not finite, so nothing was exported. Lower learning_rate.")
        dtype = self._dtype
        if self.source:
            dtype = torch.float32 if self.source.adapters else getattr(torch, self.source.stored_dtype)
            if self._dtype not in (dtype, torch.float32):
                _restore_digits(weights, self.source, self._dtype)
        plain = _merged(trained, weights)
        if not survives_rounding(plain, dtype, self._engine.on_copy(plain), self._probes, self._before):
            say("Rounding to 16 bits would blur what training changed, so the model is kept in fp32.")
            dtype = torch.float32
        for config in (plain.config, plain.config.get_text_config(), plain.config.vision_config):
            config.dtype = dtype
        family = family_of(plain.config.model_type)
        card = model_card(self.method, family.name, str(dtype).removeprefix("torch."))
        with unsharded(), staged(folder) as draft:
            family.save(plain.to(dtype), self._processor, draft)
            (draft / "README.md").write_text(card, encoding="utf-8")
            flush(draft)


def _restore_digits(weights: dict[str, Tensor], source: Checkpoint, loaded_as: torch.dtype) -> None:
    """Give back the digits that loading rounded away. They may be all that an earlier request changed."""
    stored = source.load_model(torch.float32, torch.device("cpu")).state_dict()
    for name, weight in weights.items():
        original = stored.get(name.removeprefix("base_model.model.").replace(".base_layer", ""))
        if original is not None:
            update = weight - original.to(loaded_as)
            pruned = (weight == 0) & (update != 0)
            weight.copy_(original + update).masked_fill_(pruned, 0)


def _merged(trained: Any, weights: dict[str, Tensor]) -> Any:
    """A model of the same class around these weights, with no trace of PEFT, DeepSpeed or a method's own parameters."""
    plain = skeleton(trained.config)
    if adapted := isinstance(trained, PeftModel):
        plain = get_peft_model(plain, deepcopy(trained.active_peft_config), low_cpu_mem_usage=True)
    plain.load_state_dict({name: weights[name] for name in plain.state_dict()}, assign=True)
    if adapted:
        plain = plain.merge_and_unload()
    plain.tie_weights()
    plain.generation_config = deepcopy(trained.generation_config)
    # Training switches the key-value cache off, which would slow every user's `generate`.
    plain.config.use_cache = plain.config.get_text_config().use_cache = True
    return plain.eval()
