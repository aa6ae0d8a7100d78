"""Evaluation as the peers do it: transformers' `generate`, on one prompt or on a padded batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from lotus_trainer.data.records import Example
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.families.registry import family_of

_RIVALS = 16


@dataclass(frozen=True)
class Written:
    text: str
    tokens: list[int]
    logits: Tensor  # (steps, vocabulary)


class PlainGenerator:
    def __init__(self, model: Any, processor: Any) -> None:
        self._model, self._processor = model, processor
        self._prompter = Prompter(family_of(model.config.model_type), processor)

    @torch.no_grad()
    def generate(self, examples: Sequence[Example], images: list[list[Image]], new_tokens: int) -> list[Written]:
        texts, end = [self._prompter.text(example) for example in examples], self._prompter.end_token
        inputs = self._processor(
            text=texts,
            images=images if any(images) else None,
            add_special_tokens=self._prompter.adds_start(texts[0]),
            padding=True,
            padding_side="left",
            return_tensors="pt",
        ).to(self._model.device, self._model.dtype)
        output = self._model.generate(
            **inputs,
            max_new_tokens=new_tokens,
            do_sample=False,
            eos_token_id=end,
            output_logits=True,
            return_dict_in_generate=True,
        )
        rows = output.sequences[:, inputs["input_ids"].shape[1] :].tolist()
        rows = [row[: row.index(end) + 1] if end in row else row for row in rows]
        logits = torch.stack(output.logits, dim=1)
        return [Written(self._text(row), row, table) for row, table in zip(rows, logits, strict=True)]

    def shortfall(self, written: Written, other: str) -> float:
        """Where `other` leaves this answer, how far its token is below the best, in deviations of the logits.

        It is 0 for the same answer, near 0 where rounding broke a tie, and infinite for a token far down the list.
        """
        if other == written.text:
            return 0.0
        values, rivals = written.logits.float().topk(_RIVALS)
        gaps = (values[:, :1] - values) / written.logits.float().std(-1, keepdim=True)
        found = [torch.inf]
        for step, own in enumerate(written.tokens):
            for rival, gap in zip(rivals[step].tolist(), gaps[step].tolist(), strict=True):
                opening = self._text([*written.tokens[:step], rival])
                if rival == self._prompter.end_token:
                    found += [gap] * (other == opening)
                # An opening that both answers have explains no difference, unless ours ends inside a word of theirs.
                elif rival != own and other.startswith(opening):
                    # Answers are stripped, so a blank token leaves no trace, and can count only where they part.
                    blank = opening == self._text(written.tokens[:step])
                    parts_here = blank and not other.startswith(self._text(written.tokens[: step + 1]))
                    found += [gap] * (parts_here or other == opening or not written.text.startswith(opening))
        return min(found)

    def _text(self, tokens: list[int]) -> str:
        return self._processor.tokenizer.decode(tokens, skip_special_tokens=True).strip()
