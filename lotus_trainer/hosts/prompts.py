"""Examples as model inputs, made by the host's own code, so that its evaluation meets the same prompts."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import lru_cache
from typing import Any

from torch import Tensor

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Example
from lotus_trainer.engine.prompts import describe
from lotus_trainer.errors import LotusError
from lotus_trainer.hosts.subjects import gives_raw_rows

_NOT_AN_ANSWER = -100
_NOT_FOR_THE_MODEL = ("index", "labels", "text_only")


class HostPrompts:
    def __init__(self, dataset: Any, collator: Any) -> None:
        if gives_raw_rows(dataset) != hasattr(collator, "processor"):
            wanted = "MultimodalQA" if gives_raw_rows(dataset) else "Supervised"
            raise LotusError(f"The collator does not fit the data. Set collator=DataCollatorFor{wanted}Dataset.")
        self._dataset, self._collator, self.tokenizer = dataset, collator, collator.tokenizer
        added = self.tokenizer.added_tokens_decoder.values()
        self._control_tokens = [token.content for token in added if token.special]
        # A view is drawn afresh each time that it is opened, and a batch asks several questions of each.
        self._open = lru_cache(maxsize=32)(Picture.open)

    def batch(self, examples: Sequence[Example]) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The model's inputs, and the positions of each answer's tokens."""
        collator = self._collator
        # Only the teacher has its own. A template that the host gives no system prompt may have no place for one.
        if (system := examples[0].system) and collator.system_prompt:
            collator = copy(collator)
            collator.system_prompt = system
        batch = collator([self._instance(example) for example in examples])
        answers = [(labels != _NOT_AN_ANSWER).nonzero()[:, 0] for labels in batch["labels"]]
        for example, answer in zip(examples, answers, strict=True):
            if not len(answer):
                raise LotusError(f"{describe(example)} is too long: the host cut the answer off. Raise max_length.")
        return {key: value for key, value in batch.items() if key not in _NOT_FOR_THE_MODEL}, answers

    def check(self, examples: Iterable[Example]) -> None:
        for example in examples:
            for token in self._control_tokens:
                if token in example.question or token in example.answer:
                    raise LotusError(f"{describe(example)} contains {token}, a control token of this model. Remove it.")

    def _instance(self, example: Example) -> dict[str, Any]:
        if not gives_raw_rows(self._dataset):
            return self._dataset._process_sample(question=example.question, answer=example.answer)
        image = self._open(example.picture) if example.picture else None
        return {"image": image, "question": example.question, "answer": example.answer, "index": -1}
