"""What ranks do together. With one process, each of these is the plain thing."""

import os
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from lotus_trainer.errors import LotusError

T = TypeVar("T")


def place() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def join_loosely() -> None:
    """For ranks that work apart and exchange only a few words."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and not distributed.is_initialized():
        distributed.init_process_group("gloo")
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))


def from_all_ranks(value: T) -> list[T]:
    values: list[Any] = [value] * place()[1]
    if len(values) > 1:
        distributed.all_gather_object(values, value, _patient_group())
    return values


def check_shared(folder: Path) -> None:
    """Ranks on other nodes must see the folder that the first has locked."""
    if not all(from_all_ranks((folder / ".lock").exists())):
        raise LotusError(f"Not every rank sees {folder}. Put --output-dir on a filesystem that all nodes share.")


def leave() -> None:
    """Without this, a rank can abort at exit while its group's threads still run."""
    if distributed.is_initialized():
        from_all_ranks(None)
        _patient_group.cache_clear()
        distributed.destroy_process_group()


@cache
def _patient_group() -> Any:
    """The usual group gives up on a rank after minutes, and an export or a teacher can take longer."""
    return distributed.new_group(timeout=timedelta(days=2))


def on_first_rank(work: Callable[[], T]) -> T:
    """Do it once, and give every rank its result or its error, so that none waits for a rank that has stopped."""
    # All ranks meet first, so that the group that they wait in exists before the work begins.
    outcome: Any = from_all_ranks(None)[0]
    if place()[0] == 0:
        try:
            outcome = work()
        except LotusError as error:
            outcome = error
    if isinstance(outcome := from_all_ranks(outcome)[0], LotusError):
        raise outcome
    return outcome


def whole_batch(points: Tensor) -> Tensor:
    """Every rank's rows. Gradients are averaged over ranks, so this rank's count that many times."""
    rank, ranks = place()
    shares = [share.to(points.device) for share in from_all_ranks(points.detach().cpu())]
    shares[rank] = points.detach() + ranks * (points - points.detach())
    return torch.cat(shares)
