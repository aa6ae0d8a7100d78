"""Items by a key, and a sample of a group that is too large."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from random import Random
from typing import Any, TypeVar

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    """In order of first appearance. A key that no item has gives an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def at_most(limit: int, items: list[T], seed: int | str) -> list[T]:
    return items if len(items) <= limit else Random(seed).sample(items, limit)
