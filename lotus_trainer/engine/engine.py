"""score() and generate() on rows that share prefixes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.modeling_outputs import BaseModelOutputWithPooling

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Example
from lotus_trainer.engine.images import ImageEncoder
from lotus_trainer.engine.live_vision import LiveVision
from lotus_trainer.engine.prompts import Prompter, Tokens, describe
from lotus_trainer.engine.scorer import Reply, Scored
from lotus_trainer.engine.tree import ImageOf, Path, Tree, even_trees, grow_trees
from lotus_trainer.errors import LotusError
from lotus_trainer.families.registry import family_of

# With "all", each state is a stack of every block's output and then the last state.
Layer = int | Literal["all"] | None


class Engine:
    """A `Scorer` whose results equal those of one plain forward pass for each example.

    `row_tokens` trades sharing against attention's square cost, and changes no result.
    """

    def __init__(
        self,
        model: Any,
        processor: Any,
        row_tokens: int | None = None,
        use_disk: bool = True,
        keep_tower_output: bool = False,
    ) -> None:
        self.family = family_of(model.config.model_type)
        self.prompter = Prompter(self.family, processor)
        self.images = ImageEncoder(self.family, model, processor, use_disk, keep_tower_output)
        self._features = self.images.features
        self._filler: Example | None = None
        self._model, self._processor = model, processor
        self._call: Callable[..., Any] = model
        self._tokenizer = processor.tokenizer
        self._image_token: int = model.config.image_token_id
        self._row_tokens = row_tokens or (768 if model.device.type == "cpu" else 4096)
        self._context: int = model.config.get_text_config().max_position_embeddings
        stops = model.generation_config.eos_token_id
        self._stops = {self.prompter.end_token, *(stops if isinstance(stops, list) else [stops])}

    def through(self, wrapper: Callable[..., Any]) -> "Engine":
        """This engine, calling the model through the wrapper that PEFT, DDP or DeepSpeed put around it."""
        engine = copy(self)
        engine._call = wrapper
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

    def check(self, examples: Iterable[Example], new_tokens: int = 0) -> None:
        """Raise if an example does not fit the model's context. Nothing is ever truncated."""
        for example in examples:
            self._tokens(example, new_tokens)

    def score(self, examples: Sequence[Example], layer: Layer = None, distributions: bool = False) -> list[Scored]:
        """With gradients on, this is exactly one forward pass, as ZeRO-3 and DDP need on every rank."""
        if self._filler and not any(example.picture for example in examples):
            return self.score([*examples, self._filler], layer, distributions)[:-1]
        tokens = [self._tokens(example) for example in examples]
        paths, pictures = self._paths(examples, [t.prompt + t.answer[:-1] for t in tokens])
        packing = (paths, self._image_of(pictures), self._row_tokens)
        scored: dict[int, Scored] = {}
        for rows in [even_trees(*packing)] if torch.is_grad_enabled() else ([tree] for tree in grow_trees(*packing)):
            scored |= self._score_rows(rows, pictures, tokens, layer, distributions)
        return [scored[index] for index in range(len(examples))]

    @torch.no_grad()
    def generate(self, examples: Sequence[Example], max_new_tokens: int) -> list[Reply]:
        """Greedy continuations. An example's `answer`, if it has one, is a forced opening and is not repeated."""
        tokens = [self._tokens(replace(example, finished=False), max_new_tokens) for example in examples]
        replies: dict[int, Reply] = {}
        paths, pictures = self._paths(examples, [t.prompt + t.answer for t in tokens])
        for tree in grow_trees(paths, self._image_of(pictures), self._row_tokens):
            replies |= self._decode(tree, pictures, max_new_tokens)
        return [replies[index] for index in range(len(examples))]

    def _tokens(self, example: Example, new_tokens: int = 0) -> Tokens:
        tokens = self.prompter.tokens(example)
        if example.verbatim:
            # Six portraits can pass LLaVA's context. The harness that wrote the prompt runs on past it, so this does.
            return tokens
        image = len(self.images[example.picture].ids) - 1 if example.picture else 0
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

    def _score_rows(
        self, rows: list[Tree], pictures: dict[int, Picture], tokens: list[Tokens], layer: Layer, full: bool
    ) -> dict[int, Scored]:
        length = max(len(tree.ids) for tree in rows)
        placed = [(row * length, i, branch) for row, tree in enumerate(rows) for i, branch in tree.branches.items()]
        answers = [tokens[index].answer for _, index, _ in placed]
        sources = [
            offset + at
            for offset, index, branch in placed
            for at in branch.last_tokens[len(tokens[index].prompt) - 1 :]
        ]
        sources_once, source_of = torch.tensor(sources, device=self._model.device).unique(return_inverse=True)
        inputs = self._inputs(rows, pictures, length)
        logits, hidden = self._forward(sources_once, layer=layer, use_cache=False, **inputs)
        targets = torch.tensor([token for answer in answers for token in answer], device=logits.device)
        sizes = [len(answer) for answer in answers]
        table = logits.float().log_softmax(-1)
        logprobs = table[source_of, targets].split(sizes)
        tables = table[source_of].split(sizes) if full else [None] * len(sizes)
        states = hidden[sources_once[source_of]].split(sizes)
        is_image = inputs["input_ids"].flatten() == self._image_token
        spans = [range(offset + b.image.start, offset + b.image.stop) if b.image else None for offset, _, b in placed]
        pooled = {s: hidden[s.start : s.stop][is_image[s.start : s.stop]].mean(0) for s in set(spans) if s}
        return {
            index: Scored(answers[n], logprobs[n], states[n], pooled[span] if span else None, tables[n])
            for n, ((_, index, _), span) in enumerate(zip(placed, spans, strict=True))
        }

    def _decode(self, tree: Tree, pictures: dict[int, Picture], max_new_tokens: int) -> dict[int, Reply]:
        """All answers grow at the end of the same row, so no prefix's keys and values are ever copied."""
        device, cache = self._model.device, DynamicCache(config=self._model.config)
        live = list(tree.branches)
        tips = torch.tensor([branch.last_tokens[-1] for branch in tree.branches.values()])
        positions = torch.tensor([branch.next_position for branch in tree.branches.values()])
        sees = tree.visibility(len(tree.ids))[tips]
        prompt = self._inputs([tree], pictures, len(tree.ids))
        logits, _ = self._forward(tips.to(device), cache=cache, use_cache=True, **prompt)
        written: dict[int, list[int]] = {index: [] for index in live}
        for step in range(max_new_tokens):
            chosen = logits.argmax(-1).cpu()
            going = torch.tensor([token not in self._stops for token in chosen.tolist()])
            live = [index for index, goes in zip(live, going.tolist(), strict=True) if goes]
            chosen, positions = chosen[going], positions[going]
            for index, token in zip(live, chosen.tolist(), strict=True):
                written[index].append(token)
            if not live or step + 1 == max_new_tokens:
                break
            sees = torch.cat([sees[going], torch.eye(len(live), dtype=torch.bool)], dim=1)
            step_inputs = self._on_device(chosen[None], (positions + step).expand(3, 1, -1), sees[None])
            logits, _ = self._forward(
                torch.arange(len(live), device=device), cache=cache, use_cache=True, **step_inputs
            )
        return {
            index: Reply(self._tokenizer.decode(ids, skip_special_tokens=True).strip(), finished=index not in live)
            for index, ids in written.items()
        }

    def _inputs(self, rows: list[Tree], pictures: dict[int, Picture], length: int) -> dict[str, Any]:
        ids = torch.full((len(rows), length), self.prompter.end_token)
        positions = torch.zeros((3, len(rows), length), dtype=torch.long)
        for row, tree in enumerate(rows):
            ids[row, : len(tree.ids)] = torch.tensor(tree.ids)
            positions[:, row, : len(tree.ids)] = torch.tensor(tree.positions).T
        inputs = self._on_device(ids, positions, torch.stack([tree.visibility(length) for tree in rows]))
        return inputs | {"shown": [pictures[key] for tree in rows for key in tree.images]}

    def _on_device(self, ids: Tensor, positions: Tensor, sees: Tensor) -> dict[str, Any]:
        device, dtype = self._model.device, self._model.dtype
        # Additive: eager attention would add a boolean mask to the scores, and say nothing.
        mask = torch.zeros(sees.shape, dtype=dtype, device=device).masked_fill_(~sees.to(device), -torch.inf)
        return {
            "input_ids": ids.to(device),
            "position_ids": self.family.position_ids(positions.to(device)),
            "attention_mask": mask[:, None],
        }

    def _forward(
        self, keep: Tensor, shown: Sequence[Picture] = (), layer: Layer = None, **inputs: Any
    ) -> tuple[Tensor, Tensor]:
        """Logits at the flat indices `keep`, and every token's state after `layer` or at the end, flat.

        `logits_to_keep` cannot pick other positions in each row, so a hook narrows the head's input. Features go in
        by a hook too, so that a trained tower runs inside the wrapper's autocast and ZeRO-3's trace.
        """
        hidden: list[Tensor] = []

        def show(_backbone: torch.nn.Module, _arguments: Any, options: dict[str, Any]) -> None:
            features = [image.to(self._model.device) for image in self._features(shown)]
            options["mm_encoder_outputs"] = {"image": BaseModelOutputWithPooling(pooler_output=features)}

        def narrow(_head: torch.nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor]:
            hidden.append(arguments[0].flatten(0, 1))
            return (hidden[-1][keep][None],)

        with ExitStack() as hooks:
            hooks.enter_context(self._model.get_output_embeddings().register_forward_pre_hook(narrow))
            if shown:
                hooks.enter_context(self._model.model.register_forward_pre_hook(show, with_kwargs=True))
            blocks = self._model.get_submodule(self.family.language_model).layers
            for block in blocks if layer == "all" else [] if layer is None else [blocks[layer]]:
                hooks.enter_context(block.register_forward_hook(lambda *call: hidden.append(call[2].flatten(0, 1))))
            logits = self._call(**inputs).logits.squeeze(0)
        return logits, torch.stack(hidden, dim=1) if layer == "all" else hidden[0]
