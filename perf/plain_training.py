"""Training as the peers do it: one question a row, the tower at every step, and logits for every position."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from peft import get_peft_model
from peft.helpers import disable_input_dtype_casting
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import cross_entropy, logsigmoid

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Example
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.families.registry import family_of
from lotus_trainer.training.schedule import Batch

_IGNORED = -100
LANGUAGE_MAPS = r".*(language|text)_model\..*_proj"


class PlainTrainer:
    """GradDiff, or NPO with a `beta`. It accumulates over passes of `rows`, so it needs no activation checkpoints."""

    def __init__(self, model: Any, processor: Any, lora: Any, rows: int, beta: float | None = None) -> None:
        self._prompter = Prompter(family_of(model.config.model_type), processor)
        self._processor, self._rows, self._beta, self._dtype = processor, rows, beta, model.dtype
        self.model = get_peft_model(model, deepcopy(lora)).train()
        self.weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.AdamW(self.weights, lr=2e-5, weight_decay=0, fused=True)

    def backward(self, batch: Batch, images: Mapping[Picture, Image]) -> dict[str, float]:
        """Returns the forget and the retain term."""
        terms = {}
        for side, examples in batch.items():
            shares = []
            for rows in self._passes(examples):
                inputs, labels = self._collate(rows, images)
                total, tokens = self._answer_loss(inputs, labels)
                losses, sign = total / tokens, -1 if side == "forget" else 1
                if side == "forget" and self._beta:
                    with torch.no_grad(), self.model.disable_adapter():
                        before, _ = self._answer_loss(inputs, labels)
                    losses, sign = -2 / self._beta * logsigmoid(self._beta * (total - before)), 1
                share = losses.sum() / len(examples)
                (sign * share).backward()
                shares.append(share.detach())
            terms[side] = float(torch.stack(shares).sum())
        return terms

    def update(self) -> None:
        torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()

    def _passes(self, examples: Sequence[Example]) -> Iterator[list[Example]]:
        """Text rows go apart, or each would be padded to an image's length."""
        for group in ([e for e in examples if e.picture], [e for e in examples if not e.picture]):
            yield from (group[start : start + self._rows] for start in range(0, len(group), self._rows))

    def _collate(self, rows: list[Example], images: Mapping[Picture, Image]) -> tuple[Any, Tensor]:
        texts = [self._prompter.text(example) for example in rows]
        inputs = self._processor(
            text=texts,
            images=[[images[example.picture]] for example in rows if example.picture] or None,
            add_special_tokens=self._prompter.adds_start(texts[0]),
            padding=True,
            padding_side="right",
            return_tensors="pt",
        )
        labels, encode = torch.full_like(inputs["input_ids"], _IGNORED), self._processor.tokenizer.encode
        for row, (example, text) in enumerate(zip(rows, texts, strict=True)):
            end = int(inputs["attention_mask"][row].sum())
            start = end - len(encode(text)) + len(encode(self._prompter.prompt_text(example)))
            labels[row, start - 1 : end - 1] = inputs["input_ids"][row, start:end]
        # Padding on the right is never seen by a real token, and with no mask SDPA takes its fastest kernel.
        del inputs["attention_mask"]
        return inputs.to(self.model.device, self._dtype), labels.to(self.model.device)

    def _answer_loss(self, inputs: Any, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's summed loss, and its number of answer tokens."""
        half = self._dtype == torch.bfloat16
        with torch.autocast(labels.device.type, torch.bfloat16, half), disable_input_dtype_casting(self.model, half):
            logits = self.model(**inputs, use_cache=False).logits
        losses = cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), ignore_index=_IGNORED, reduction="none")
        return losses.view_as(labels).sum(1), (labels != _IGNORED).sum(1)
