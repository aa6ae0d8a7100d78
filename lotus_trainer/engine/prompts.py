"""An example as text in the model's own chat template, and as tokens."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from lotus_trainer.data.records import Example
from lotus_trainer.engine.tree import shared_length
from lotus_trainer.errors import LotusError
from lotus_trainer.families.base import Family


@dataclass(frozen=True)
class Tokens:
    """The prompt holds a single image token where each picture goes."""

    prompt: tuple[int, ...]
    answer: tuple[int, ...]


class Prompter:
    def __init__(self, family: Family, processor: Any) -> None:
        self._family = family
        self._processor = processor
        tokenizer = processor.tokenizer
        added = tokenizer.added_tokens_decoder.values()
        self._control_tokens = {token.content for token in added if token.special} | {processor.image_token}
        end_of_turn = family.end_of_turn if family.end_of_turn in tokenizer.get_vocab() else tokenizer.eos_token
        self._end_of_turn: str = end_of_turn
        self.end_token: int = tokenizer.convert_tokens_to_ids(end_of_turn)
        self._prompt = lru_cache(maxsize=1 << 14)(self._render)
        self._encode = lru_cache(maxsize=1 << 16)(self._tokenize)

    def prompt_text(self, example: Example) -> str:
        if example.verbatim:
            image = self._processor.image_token.join(self._family.image_brackets)
            return "".join(part if isinstance(part, str) else image for part in example.verbatim)
        return self._prompt(example.system, example.question, example.picture is not None)

    def text(self, example: Example) -> str:
        """The prompt and as much of the answer as there is."""
        if not example.answer:
            return self.prompt_text(example)
        ending = self._end_of_turn if example.finished else ""
        return self.prompt_text(example) + self._family.answer_prefix + example.answer + ending

    def tokens(self, example: Example) -> Tokens:
        self.check([example])
        whole = self._encode(self.text(example))
        # Tokenised together, as the model would meet them: alone, an answer's first word splits differently.
        boundary = shared_length(self._encode(self.prompt_text(example)), whole)
        return Tokens(whole[:boundary], whole[boundary:])

    def control_token(self, text: str) -> str | None:
        return next((token for token in self._control_tokens if token in text), None)

    def check(self, examples: Iterable[Example], system: str | None = None) -> None:
        if system and (token := self.control_token(system)):
            raise LotusError(f"system_prompt contains {token}, a control token of this model. Remove it.")
        if system and system.strip() not in self._prompt(system, "?", False):
            raise LotusError("This model's chat template has no place for a system prompt. Leave system_prompt out.")
        for example in examples:
            texts = (example.system, example.question, example.answer, *example.verbatim)
            if token := self.control_token("\n".join(text for text in texts if isinstance(text, str))):
                raise LotusError(f"{describe(example)} contains {token}, a control token of this model. Remove it.")

    def _render(self, system: str, question: str, with_image: bool) -> str:
        content = [{"type": "image"}] * with_image + [{"type": "text", "text": question}]
        messages = [{"role": "system", "content": [{"type": "text", "text": system}]}] * bool(system)
        messages.append({"role": "user", "content": content})
        return self._processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)

    def _tokenize(self, text: str) -> tuple[int, ...]:
        return tuple(self._processor.tokenizer(text, add_special_tokens=self.adds_start(text))["input_ids"])

    def adds_start(self, text: str) -> bool:
        """Whether the tokenizer should add its start token, which some templates write themselves."""
        start = self._processor.tokenizer.bos_token
        return not (start and text.startswith(start))


def describe(example: Example) -> str:
    """An example, named for an error."""
    whose = f" of subject {example.subject}" if example.subject else ""
    return f"The question {example.question[:60]!r}{whose}, or its answer,"
