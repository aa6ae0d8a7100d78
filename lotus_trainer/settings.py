"""Declaring an option, and checking its value."""

from collections.abc import Callable, Iterable
from dataclasses import field, fields
from functools import partial
from operator import le, lt
from typing import Any

from lotus_trainer.errors import LotusError


def option(default: Any, help: str, above: float | None = None, at_least: float | None = None) -> Any:
    """A config's field, which is also a flag and a line of --help."""
    return field(default=default, metadata={"help": help, "ours": True, "above": above, "at_least": at_least})


def check_bounds(config: Any) -> None:
    for declared in fields(config):
        if (bound := declared.metadata.get("above")) is not None:
            require(config, [declared.name], partial(lt, bound), f"above {bound}")
        if (bound := declared.metadata.get("at_least")) is not None:
            require(config, [declared.name], partial(le, bound), f"{bound} or more")


def require(config: object, names: Iterable[str], holds: Callable[[Any], bool], wanted: str) -> None:
    for name in names:
        if not holds(value := getattr(config, name)):
            raise LotusError(f"{name} is {value!r}, and must be {wanted}.")
