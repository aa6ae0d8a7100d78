"""score() and generate() on rows that share prefixes."""

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Example
from lotus_trainer.engine.attention import Layout, blocks_of
from lotus_trainer.engine.decoding import Decoder
from lotus_trainer.engine.forward import Forward, Layer
from lotus_trainer.engine.images import ImageEncoder
from lotus_trainer.engine.live_vision import LiveVision
from lotus_trainer.engine.pace import Pace
from lotus_trainer.engine.prompts import Prompter, Tokens, describe
from lotus_trainer.engine.scorer import Reply, Scored
from lotus_trainer.engine.tree import ImageOf, Path, Tree, grow_trees, runs_of
from lotus_trainer.errors import LotusError
from lotus_trainer.families.registry import family_of


class Engine:
    """A `Scorer` whose results equal those of one plain forward pass for each example."""

    def __init__(
        self,
        model: Any,
        processor: Any,
        pace: Pace | None = None,
        use_disk: bool = True,
        keep_tower_output: bool = False,
    ) -> None:
        self.family = family_of(model.config.model_type)
        self.prompter = Prompter(self.family, processor)
        self.images = ImageEncoder(self.family, model, processor, use_disk, keep_tower_output)
        self._features = self.images.features
        self._filler: Example | None = None
        self._model, self._processor = model, processor
        self._forward = Forward(self.family, model, model)
        self._tokenizer = processor.tokenizer
        self._image_token: int = model.config.image_token_id
        self._pace = pace or Pace.of(model)
        self._context: int = model.config.get_text_config().max_position_embeddings
        stops = model.generation_config.eos_token_id
        self._stops = {self.prompter.end_token, *(stops if isinstance(stops, list) else [stops])}

    def through(self, wrapper: Callable[..., Any]) -> "Engine":
        """This engine, calling the model through the wrapper that PEFT, DDP or DeepSpeed put around it."""
        engine = copy(self)
        engine._forward = replace(self._forward, call=wrapper)
        return engine

    def on_copy(self, model: Any) -> "Engine":
        """This engine on another copy of its model. Features that training left alone are not computed again."""
        engine = Engine(model, self._processor, use_disk=False)
        if self._filler is None:
            engine.images, engine._features = self.images, self._features
        return engine

    def run_vision_live(self, pinned: Picture) -> None:
        """From now on, compute features with gradients. A batch of text gets `pinned` added, to keep ranks in step."""
        self._features = LiveVision(self.family, self._model, self._processor, self.images).features
        self._filler = Example("?", ".", pinned)
        # transformers hooks a tower on its first call. A rank that found every picture in the cache would make that
        # call after ZeRO-3 has added its own hooks, and its backward pass would then differ from the other ranks'.
        self._features([pinned])

    def check(self, examples: Iterable[Example], new_tokens: int = 0) -> None:
        """Raise if an example does not fit the model's context. Nothing is ever truncated."""
        for example in examples:
            self._tokens(example, new_tokens)

    def score(
        self,
        examples: Sequence[Example],
        layer: Layer = None,
        distributions: bool = False,
        before_pass: Callable[[Tree], None] = lambda _: None,
    ) -> list[Scored]:
        """With gradients on, this is exactly one forward pass, as ZeRO-3 and DDP need on every rank."""
        if self._filler and not any(example.picture for example in examples):
            return self.score([*examples, self._filler], layer, distributions, before_pass)[:-1]
        self.images.prepare(picture for example in examples for picture in example.pictures)
        tokens = [self._tokens(example) for example in examples]
        paths, pictures = self._paths(examples, [t.prompt + t.answer[:-1] for t in tokens])
        row_tokens = math.inf if torch.is_grad_enabled() else self._pace.pass_tokens
        scored: dict[int, Scored] = {}
        for tree in grow_trees(paths, self._image_of(pictures), row_tokens):
            before_pass(tree)
            scored |= self._score_tree(tree, pictures, tokens, layer, distributions)
        return [scored[index] for index in range(len(examples))]

    @torch.no_grad()
    def generate(self, examples: Sequence[Example], max_new_tokens: int) -> list[Reply]:
        """Greedy continuations. An example's `answer`, if it has one, is a forced opening and is not repeated."""
        self.images.prepare(picture for example in examples for picture in example.pictures)
        tokens = [self._tokens(replace(example, finished=False), max_new_tokens) for example in examples]
        paths, pictures = self._paths(examples, [t.prompt + t.answer for t in tokens])
        decoder, replies = Decoder(self._forward, self._pace, self._stops), {}
        for tree in grow_trees(paths, self._image_of(pictures), self._pace.memory_tokens, max_new_tokens):
            shown = [pictures[key] for key in tree.images]
            written = decoder.write(tree, self._features(shown) if shown else [], max_new_tokens)
            for index, (ids, finished) in zip(tree.branches, written, strict=True):
                replies[index] = Reply(self._tokenizer.decode(ids, skip_special_tokens=True).strip(), finished)
        return [replies[index] for index in range(len(examples))]

    def _tokens(self, example: Example, new_tokens: int = 0) -> Tokens:
        tokens = self.prompter.tokens(example)
        if example.verbatim:
            # Six portraits can pass LLaVA's context. The harness that wrote the prompt runs on past it, so this does.
            return tokens
        image = self.images.length(example.picture) - 1 if example.picture else 0
        if (length := len(tokens.prompt) + image + len(tokens.answer) + new_tokens) > self._context:
            raise LotusError(
                f"{describe(example)} needs {length:,} tokens, and the model holds {self._context:,}. "
                "Shorten the text or use a smaller image."
            )
        return tokens

    def _paths(self, examples: Sequence[Example], sequences: list[Path]) -> tuple[list[Path], dict[int, Picture]]:
        """The sequences with a key in place of each image token, and the picture that a key stands for."""
        pictures = dict.fromkeys(picture for example in examples for picture in example.pictures)
        keys = {picture: -1 - number for number, picture in enumerate(pictures)}
        paths = []
        for example, ids in zip(examples, sequences, strict=True):
            shown = iter(example.pictures)
            paths.append(tuple(keys[next(shown)] if token == self._image_token else token for token in ids))
        return paths, {key: picture for picture, key in keys.items()}

    def _image_of(self, pictures: dict[int, Picture]) -> ImageOf:
        return lambda key: self.images[pictures[key]]

    def _score_tree(
        self, tree: Tree, pictures: dict[int, Picture], tokens: list[Tokens], layer: Layer, full: bool
    ) -> dict[int, Scored]:
        device, (ids, positions), seen_from = self._model.device, tree.tensors(), tree.seen_from()
        answers = [tokens[index].answer for index in tree.branches]
        sources = [at for index, b in tree.branches.items() for at in b.last_tokens[len(tokens[index].prompt) - 1 :]]
        # Every index goes to the device first: a copy after the forward pass would wait for it to end.
        sources_once, source_of = (part.to(device) for part in torch.tensor(sources).unique(return_inverse=True))
        targets = torch.tensor([token for answer in answers for token in answer], device=device)
        image_tokens = {
            span: ((ids[span.start : span.stop] == self._image_token).nonzero()[:, 0] + span.start).to(device)
            for span in {branch.image for branch in tree.branches.values() if branch.image}
        }
        blocks = blocks_of(runs_of(seen_from, self._pace.block_tokens), seen_from, device, self._model.dtype)
        shown = [pictures[key] for key in tree.images]
        features = partial(self._features, shown) if shown else None
        layout = Layout(blocks, self._pace.fused_attention)
        logits, hidden = self._forward(ids, positions, layout, sources_once, features, layer)

        sizes = [len(answer) for answer in answers]
        table = logits.log_softmax(-1, dtype=torch.float32)
        logprobs = table[source_of, targets].split(sizes)
        tables = table[source_of].split(sizes) if full else [None] * len(sizes)
        states = hidden[sources_once[source_of]].split(sizes)
        pooled = {span: hidden[at].mean(0) for span, at in image_tokens.items()}
        return {
            index: Scored(answers[n], logprobs[n], states[n], pooled[branch.image] if branch.image else None, tables[n])
            for n, (index, branch) in enumerate(tree.branches.items())
        }
