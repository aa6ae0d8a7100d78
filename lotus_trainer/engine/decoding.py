"""Greedy answers to all of a tree's prompts at once. They grow at the end of the same row, so no prefix is copied."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from lotus_trainer.engine.attention import Layout, Memory, blocks_of
from lotus_trainer.engine.forward import Forward
from lotus_trainer.engine.pace import Pace
from lotus_trainer.engine.tree import Tree, runs_of


@dataclass(frozen=True)
class Decoder:
    forward: Forward
    pace: Pace
    stops: Collection[int]

    def write(self, tree: Tree, features: list[Tensor], limit: int) -> list[tuple[list[int], bool]]:
        """For each branch in turn, its tokens and whether it stopped by itself."""
        branches = list(tree.branches.values())
        tips = torch.tensor([branch.last_tokens[-1] for branch in branches])
        positions = torch.tensor([branch.next_position for branch in branches])
        memory = Memory(len(tree.ids) + len(branches) * (limit - 1))
        chosen = self._read(tree, features, tips, memory)
        # From here on, a query's place is the number of its branch.
        live, seen_from = torch.arange(len(branches)), torch.searchsorted(tips, tree.seen_from())
        written: list[list[int]] = [[] for _ in branches]
        for step in range(limit):
            going = torch.tensor([token not in self.stops for token in chosen.tolist()])
            live, chosen = live[going], chosen[going]
            for branch, token in zip(live.tolist(), chosen.tolist(), strict=True):
                written[branch].append(token)
            if not len(live) or step + 1 == limit:
                break
            seen_from = torch.cat([seen_from, torch.stack([live, live + 1])], dim=1)
            layout = self._layout(list(live.split(self.pace.block_answers)), seen_from, memory)
            logits, _ = self.forward(chosen, (positions[live] + step).expand(3, -1), layout, torch.arange(len(live)))
            memory.filled += len(live)
            chosen = _best(logits).cpu()
        return [(tokens, len(tokens) < limit) for tokens in written]

    def _read(self, tree: Tree, features: list[Tensor], tips: Tensor, memory: Memory) -> Tensor:
        """Take the prompts into memory, a pass at a time. Returns each one's first token."""
        (ids, positions), seen_from, chosen = tree.tensors(), tree.seen_from(), []
        device = self.forward.model.device
        is_image = ids == self.forward.model.config.image_token_id
        joined, shown = torch.cat([part.to(device) for part in features] or [torch.empty(0)]), 0
        runs = runs_of(seen_from, self.pace.block_tokens)
        per_pass = max(1, self.pace.pass_tokens // self.pace.block_tokens)
        for first in range(0, len(runs), per_pass):
            group = runs[first : first + per_pass]
            start, stop = memory.filled, memory.filled + sum(map(len, group))
            count = int(is_image[start:stop].sum())
            logits, _ = self.forward(
                ids[start:stop],
                positions[:, start:stop],
                self._layout(group, seen_from, memory),
                tips[(start <= tips) & (tips < stop)] - start,
                partial(list, [joined[shown : shown + count]]) if count else None,
            )
            memory.filled, shown = stop, shown + count
            chosen.append(_best(logits))
        return torch.cat(chosen).cpu()

    def _layout(self, places: list[Tensor], seen_from: Tensor, memory: Memory) -> Layout:
        model = self.forward.model
        return Layout(blocks_of(places, seen_from, model.device, model.dtype), self.pace.fused_attention, memory)


def _best(logits: Tensor) -> Tensor:
    """The first of the greatest, as `argmax` gives, which takes five times as long on a CPU."""
    return logits.max(-1).indices
