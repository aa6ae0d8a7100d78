"""A plain `Scorer` on a host's batches: the model's ordinary forward pass, with nothing shared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from lotus_trainer.data.records import Example
from lotus_trainer.engine.scorer import Reply, Scored, read_answer
from lotus_trainer.hosts.prompts import HostPrompts


@dataclass(frozen=True)
class HostScorer:
    model: Any
    prompts: HostPrompts
    # The most rows in a forward pass without gradients.
    rows: int
    # The model as DDP or DeepSpeed wraps it.
    wrapped: Any = None
    # Added to a batch with no picture, so that every rank runs the vision tower.
    filler: Example | None = None

    def check(self, examples: Iterable[Example]) -> None:
        self.prompts.check(examples)

    def score(self, examples: Sequence[Example], layer: int | None = None, distributions: bool = False) -> list[Scored]:
        """With gradients on, this is exactly one forward pass, as ZeRO-3 and DDP need on every rank."""
        if self.filler and not any(example.picture for example in examples):
            return self.score([*examples, self.filler], layer, distributions)[:-1]
        size = len(examples) if torch.is_grad_enabled() else self.rows
        chunks = (examples[start : start + size] for start in range(0, len(examples), size))
        return [one for chunk in chunks for one in self._score(chunk, layer, distributions)]

    def generate(self, examples: Sequence[Example], max_new_tokens: int) -> list[Reply]:
        return [self._generate(example, max_new_tokens) for example in examples]

    def _score(self, examples: Sequence[Example], layer: int | None, distributions: bool) -> list[Scored]:
        inputs, answers = self._inputs(examples)
        forward = self.model if self.wrapped is None else self.wrapped
        output = forward(**inputs, output_hidden_states=True, use_cache=False)
        hidden = output.hidden_states[-1 if layer is None else layer + 1]
        rows = zip(examples, inputs["input_ids"], answers, output.logits, hidden, strict=True)
        return [
            read_answer(ids, answer, logits, states, self._image_token() if example.picture else None, distributions)
            for example, ids, answer, logits, states in rows
        ]

    def _generate(self, example: Example, max_new_tokens: int) -> Reply:
        """A host writes whole turns only, so the turn is cut where `example.answer` ends."""
        inputs, (answer,) = self._inputs([replace(example, answer=example.answer or "Yes")])
        tokenizer, ids, start = self.prompts.tokenizer, inputs["input_ids"], int(answer[0])
        ends = range(start, ids.shape[1] + 1)
        end = next((at for at in ends if len(tokenizer.decode(ids[0, start:at]).strip()) >= len(example.answer)), start)
        opened = {key: value[:, :end] if value.shape == ids.shape else value for key, value in inputs.items()}
        declared = self.model.generation_config.eos_token_id
        stops = {tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])} - {None}
        written = self.model.generate(
            **opened,
            max_new_tokens=max_new_tokens,
            do_sample=False,
            use_cache=True,
            eos_token_id=sorted(stops),
            pad_token_id=tokenizer.pad_token_id,
            # Each rank writes alone, on whole weights.
            synced_gpus=False,
        )[0, end:]
        return Reply(tokenizer.decode(written, skip_special_tokens=True).strip(), finished=int(written[-1]) in stops)

    def _inputs(self, examples: Sequence[Example]) -> tuple[dict[str, Tensor], list[Tensor]]:
        inputs, answers = self.prompts.batch(examples)
        device, dtype = self.model.device, self.model.dtype
        moved = {key: value.to(device, dtype if value.is_floating_point() else None) for key, value in inputs.items()}
        return moved, [answer.to(device) for answer in answers]

    def _image_token(self) -> int:
        config = self.model.config
        return config.image_token_id if hasattr(config, "image_token_id") else config.image_token_index
