"""Items by a key."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    """In order of first appearance. A key that no item has gives an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
