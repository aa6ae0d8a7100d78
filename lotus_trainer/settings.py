"""Declaring an option, and checking its value."""

from collections.abc import Callable, Iterable
from dataclasses import field
from typing import Any

from lotus_trainer.errors import LotusError


def option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help, "ours": True})


def require(config: object, names: Iterable[str], holds: Callable[[Any], bool], wanted: str) -> None:
    for name in names:
        if not holds(value := getattr(config, name)):
            raise LotusError(f"{name} is {value!r}, and must be {wanted}.")
