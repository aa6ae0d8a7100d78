"""Token sequences laid out as one row, with every shared prefix stored once.

Sorted sequences are the leaves of a trie in depth-first order. So the tokens that may see token j are the
range from j to the end of its subtree, and two numbers for each token give the whole attention mask.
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

    def tensors(self) -> tuple[Tensor, Tensor]:
        """Ids, and (3, tokens) positions."""
        return torch.tensor(self.ids), torch.tensor(self.positions).T

    def seen_from(self) -> Tensor:
        """(2, tokens): the range of tokens that see each one."""
        self._close(0)
        return torch.stack([torch.arange(len(self.ids)), torch.tensor(self._subtree_ends)])

    def shares(self) -> tuple[Tensor, Tensor]:
        """Each token's index in the sequences that hold it, and their number."""
        seen_from = self.seen_from()
        last_tokens = torch.tensor([branch.last_tokens[-1] for branch in self.branches.values()]).sort().values
        first, stop = torch.searchsorted(last_tokens, seen_from)
        return seen_from[0] - _unseen(seen_from), stop - first

    def _close(self, keep: int) -> None:
        for step in self._open[keep:]:
            self._subtree_ends[step.tokens.start : step.tokens.stop] = [len(self.ids)] * len(step.tokens)
        del self._open[keep:]


def grow_trees(paths: Sequence[Path], image: ImageOf, row_tokens: float, reserved: int = 0) -> Iterator[Tree]:
    """Pack the paths into rows of about `row_tokens`, counting `reserved` more for each path.

    A long prefix gets a longer row, or it would not be shared.
    """
    tree = Tree()
    for index in sorted(range(len(paths)), key=paths.__getitem__):
        shared_tokens = sum(len(step.tokens) for step in tree.shared_steps(paths[index]))
        if len(tree.ids) + reserved * len(tree.branches) > row_tokens + 2 * shared_tokens:
            yield tree
            tree = Tree()
        tree.add(index, paths[index], image)
    if tree.branches:
        yield tree


def runs_of(seen_from: Tensor, size: int) -> list[Tensor]:
    """A row's indices in runs of about `size`, each begun where its first token has few ancestors to attend to."""
    index, unseen = seen_from[0], _unseen(seen_from)
    cuts, longest = [0], size + size // 4
    while len(index) - cuts[-1] > longest:
        last = cuts[-1] + longest
        cuts.append(last - int(unseen[last - size // 2 : last + 1].flip(0).argmax()))
    return list(index.tensor_split(cuts[1:]))


def _unseen(seen_from: Tensor) -> Tensor:
    """How many of the tokens before each one it does not see."""
    return torch.bincount(seen_from[1]).cumsum(0)[:-1]


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
