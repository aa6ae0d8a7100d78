"""Token sequences laid out as one row, with every shared prefix stored once.

Sorted sequences are the leaves of a trie in depth-first order. So the tokens that may see token j are the
range from j to the end of its subtree, and one comparison gives the whole attention mask.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from lotus_trainer.engine.images import EncodedImage

# A token id, or a negative number that stands for a whole image.
Path = tuple[int, ...]
ImageOf = Callable[[int], EncodedImage]


@dataclass(frozen=True)
class Branch:
    """Where one sequence lies in its row."""

    last_tokens: list[int]  # for each step of the path, the row index of its last token
    next_position: int
    image: range | None


@dataclass
class _Step:
    key: int
    tokens: range
    next_position: int


@dataclass
class Tree:
    ids: list[int] = field(default_factory=list)
    positions: list[Sequence[int]] = field(default_factory=list)
    images: list[int] = field(default_factory=list)
    branches: dict[int, Branch] = field(default_factory=dict)
    _subtree_ends: list[int] = field(default_factory=list)
    _open: list[_Step] = field(default_factory=list)

    def shared_steps(self, path: Path) -> list[_Step]:
        return self._open[: shared_length([step.key for step in self._open], path)]

    def add(self, index: int, path: Path, image: ImageOf) -> None:
        """Paths must arrive in sorted order."""
        self._close(len(self.shared_steps(path)))
        for key in path[len(self._open) :]:
            start, position = len(self.ids), self._open[-1].next_position if self._open else 0
            if key >= 0:
                self.ids.append(key)
                self.positions.append((position,) * 3)
                position += 1
            else:
                encoded = image(key)
                self.ids += encoded.ids.tolist()
                self.positions += (encoded.positions + position).T.tolist()
                self.images.append(key)
                position += int(encoded.positions.max()) + 1
            self._open.append(_Step(key, range(start, len(self.ids)), position))
        self._subtree_ends += [0] * (len(self.ids) - len(self._subtree_ends))
        self.branches[index] = Branch(
            [step.tokens[-1] for step in self._open],
            self._open[-1].next_position,
            next((step.tokens for step in self._open if step.key < 0), None),
        )

    def visibility(self, length: int) -> Tensor:
        """(length, length): whether token i sees token j. Padding sees only itself."""
        self._close(0)
        index = torch.arange(length)
        ends = index + 1
        ends[: len(self.ids)] = torch.tensor(self._subtree_ends)
        return (index <= index[:, None]) & (index[:, None] < ends)

    def _close(self, keep: int) -> None:
        for step in self._open[keep:]:
            self._subtree_ends[step.tokens.start : step.tokens.stop] = [len(self.ids)] * len(step.tokens)
        del self._open[keep:]


def grow_trees(paths: Sequence[Path], image: ImageOf, row_tokens: int) -> Iterator[Tree]:
    """Pack the paths into rows of about `row_tokens`. A long prefix gets a longer row, or it would not be shared."""
    tree = Tree()
    for index in sorted(range(len(paths)), key=paths.__getitem__):
        shared_tokens = sum(len(step.tokens) for step in tree.shared_steps(paths[index]))
        if len(tree.ids) > row_tokens + 2 * shared_tokens:
            yield tree
            tree = Tree()
        tree.add(index, paths[index], image)
    if tree.branches:
        yield tree


def even_trees(paths: Sequence[Path], image: ImageOf, row_tokens: int) -> list[Tree]:
    """The cheapest of a few packings into one padded batch, where a short row costs as much as the longest."""

    def cost(trees: list[Tree]) -> int:
        length = max(len(tree.ids) for tree in trees)
        # At `row_tokens`, attention costs about as much as the rest of a layer.
        return len(trees) * length * (length + row_tokens)

    return min((list(grow_trees(paths, image, row_tokens // parts)) for parts in (1, 2, 3, 4, 6, 8)), key=cost)


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
