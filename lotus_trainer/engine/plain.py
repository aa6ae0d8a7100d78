"""A `Scorer` that shares nothing: the model's own processor and forward pass, one example at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from lotus_trainer.data.records import Example
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.engine.scorer import Reply, Scored, read_answer
from lotus_trainer.families.registry import family_of


class PlainScorer:
    def __init__(self, model: Any, processor: Any) -> None:
        self._model, self._processor = model, processor
        self._prompter = Prompter(family_of(model.config.model_type), processor)

    def score(self, examples: Sequence[Example], layer: int | None = None, distributions: bool = False) -> list[Scored]:
        return [self._score(example, layer, distributions) for example in examples]

    def generate(self, examples: Sequence[Example], max_new_tokens: int) -> list[Reply]:
        return [self._generate(replace(example, finished=False), max_new_tokens) for example in examples]

    def _inputs(self, example: Example, text: str) -> Any:
        images = [picture.open() for picture in example.pictures] or None
        adds_start = self._prompter.adds_start(text)
        inputs = self._processor(text=[text], images=images, add_special_tokens=adds_start, return_tensors="pt")
        return inputs.to(self._model.device, self._model.dtype)

    def _score(self, example: Example, layer: int | None, distributions: bool) -> Scored:
        inputs = self._inputs(example, self._prompter.text(example))
        ids = inputs["input_ids"][0]
        start = self._inputs(example, self._prompter.prompt_text(example))["input_ids"].shape[1]
        output = self._model(**inputs, output_hidden_states=True, use_cache=False)
        hidden = output.hidden_states[-1 if layer is None else layer + 1][0]
        answer = torch.arange(start, len(ids), device=ids.device)
        image_token = self._model.config.image_token_id if example.picture else None
        return read_answer(ids, answer, output.logits[0], hidden, image_token, distributions)

    def _generate(self, example: Example, max_new_tokens: int) -> Reply:
        inputs, end = self._inputs(example, self._prompter.text(example)), self._prompter.end_token
        output = self._model.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False, eos_token_id=end)
        written = output[0, inputs["input_ids"].shape[1] :]
        text = self._processor.tokenizer.decode(written, skip_special_tokens=True)
        return Reply(text.strip(), finished=int(written[-1]) == end)
