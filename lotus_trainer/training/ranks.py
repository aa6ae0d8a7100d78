"""What ranks do together. With one process, each of these is the plain thing."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor

from lotus_trainer.errors import LotusError

T = TypeVar("T")


def on_first_rank(work: Callable[[], T]) -> T:
    """Do it once, and give every rank its result or its error, so that none waits for a rank that has stopped."""
    outcome: Any = None
    if PartialState().is_main_process:
        try:
            outcome = work()
        except LotusError as error:
            outcome = error
    (outcome,) = broadcast_object_list([outcome])
    if isinstance(outcome, LotusError):
        raise outcome
    return outcome


def whole_batch(points: Tensor) -> Tensor:
    """Every rank's rows. Gradients are averaged over ranks, so this rank's count that many times."""
    state = PartialState()
    shares = [share.to(points.device) for share in gather_object([points.detach().cpu()])]
    shares[state.process_index] = points.detach() + state.num_processes * (points - points.detach())
    return torch.cat(shares)
